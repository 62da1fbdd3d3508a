-- Follows the parking of jobs, to catch any whose turn came first.
-- Arguments: the jobs' ids.
-- Reply: whether any was promoted.
return require('gate').promote_strays(ARGV)
