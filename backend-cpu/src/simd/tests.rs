//! Every primitive on every instruction set, against scalar code.
