//! The library calls that unroll, peel and unswitch, judged by the interpreter.
