//! The part of the Talos gRPC API that Ichor uses, as client and server stubs.
//!
//! The definitions in `proto/` are a subset that matches Talos 1.10 to 1.14 on the wire. A server method that is not
//! overridden answers `Unimplemented`.
//!
//! Nothing here is guarded: `Debug` prints machine configs whole, and some default requests are destructive. To talk to
//! a node, use `talos-client`.

#![allow(missing_docs, reason = "the items are generated")]

mod codec;

/// Messages that several services share.
pub mod common {
    tonic::include_proto!("common");
}

/// The resource API, through which most of a node's state is read.
pub mod cosi {
    tonic::include_proto!("cosi.resource");
}

/// The calls that act on a machine, and the events it reports.
pub mod machine {
    tonic::include_proto!("machine");
}

/// What [`cosi::Spec::proto_spec`] holds for each type of resource.
pub mod resource {
    tonic::include_proto!("resource");
}

/// The older way to list disks, which `talosctl` still uses as a probe.
pub mod storage {
    tonic::include_proto!("storage");
}
