// Every family of ops, in alphabetical order. families/NAME.c defines NAME_ops, which ends with an
// entry that has no name. Each file that includes this defines FAMILY first.
FAMILY(arithmetic)
FAMILY(reduction)
