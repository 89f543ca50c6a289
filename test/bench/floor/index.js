const { CustomResource } = require("@pulumi/pulumi/resource");

for (let count = 0; count < Number(process.env.RESOURCES); count++)
  new CustomResource("floor:index:Nothing", `nothing-${count}`, {});
