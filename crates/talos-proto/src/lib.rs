//! The part of the Talos gRPC API that Ichor uses.
