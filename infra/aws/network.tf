# Two private subnets, and one way out with a fixed address. A created cluster needs them; otherwise they are optional.
locals {
  creates_network = local.creates_redis || (var.fixed_address && var.network == null)
  networks        = local.creates_network ? 1 : 0

  network = local.creates_network ? { subnet_ids = aws_subnet.private[*].id, security_group_ids = aws_security_group.functions[*].id } : var.network
}

resource "aws_security_group" "functions" {
  count = local.networks

  description = "The functions"
  vpc_id      = aws_vpc.this[0].id

  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }
}

data "aws_availability_zones" "this" {
  state = "available"

  filter {
    name   = "opt-in-status"
    values = ["opt-in-not-required"]
  }
}

resource "aws_vpc" "this" {
  count = local.networks

  cidr_block           = "10.77.0.0/16"
  enable_dns_hostnames = true
  tags                 = { Name = var.name }
}

resource "aws_subnet" "private" {
  count = 2 * local.networks

  vpc_id            = aws_vpc.this[0].id
  cidr_block        = "10.77.${count.index}.0/24"
  availability_zone = data.aws_availability_zones.this.names[count.index]
}

resource "aws_subnet" "public" {
  count = local.networks

  vpc_id            = aws_vpc.this[0].id
  cidr_block        = "10.77.2.0/24"
  availability_zone = data.aws_availability_zones.this.names[0]
}

resource "aws_internet_gateway" "this" {
  count = local.networks

  vpc_id = aws_vpc.this[0].id
}

resource "aws_eip" "egress" {
  count = local.networks

  domain     = "vpc"
  depends_on = [aws_internet_gateway.this]
}

resource "aws_nat_gateway" "this" {
  count = local.networks

  subnet_id     = aws_subnet.public[0].id
  allocation_id = aws_eip.egress[0].id
}

resource "aws_route_table" "public" {
  count = local.networks

  vpc_id = aws_vpc.this[0].id

  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.this[0].id
  }
}

resource "aws_route_table" "private" {
  count = local.networks

  vpc_id = aws_vpc.this[0].id

  route {
    cidr_block     = "0.0.0.0/0"
    nat_gateway_id = aws_nat_gateway.this[0].id
  }
}

resource "aws_route_table_association" "public" {
  count = local.networks

  route_table_id = aws_route_table.public[0].id
  subnet_id      = aws_subnet.public[0].id
}

resource "aws_route_table_association" "private" {
  count = 2 * local.networks

  route_table_id = aws_route_table.private[0].id
  subnet_id      = aws_subnet.private[count.index].id
}
