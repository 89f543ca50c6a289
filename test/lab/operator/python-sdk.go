// Writes the Python SDK for a schema, with Pulumi's own generator: python-sdk SCHEMA FOLDER.
// `pulumi package gen-sdk` does the same through the Python language host, which cannot be had everywhere.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"

	"github.com/pulumi/pulumi/pkg/v3/codegen/python"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	text, err := os.ReadFile(os.Args[1])
	check(err)
	var spec schema.PackageSpec
	check(json.Unmarshal(text, &spec))
	bound, problems, err := schema.BindSpec(spec, nil, schema.ValidationOptions{})
	check(err)
	if problems.HasErrors() {
		log.Fatal(problems.Errs())
	}
	files, err := python.GeneratePackage("the lab", bound, nil, nil)
	check(err)
	for name, content := range files {
		path := filepath.Join(os.Args[2], name)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		check(os.WriteFile(path, content, 0o644))
	}
}
