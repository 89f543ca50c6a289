@node "%~dp0pulumi-resource-airlock" %*
