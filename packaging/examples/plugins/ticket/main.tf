# Gives the cases a plan. It needs no provider.
resource "terraform_data" "example" {}
