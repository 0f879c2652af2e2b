//! Reading, printing and rewriting SPIR-V modules.
