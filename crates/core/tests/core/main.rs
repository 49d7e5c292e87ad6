//! One test program, since each further one would be linked on its own.

mod corpus;
mod fuzz;
mod hypergraph;
mod tagger;
mod text;
