//! tuppr's kinds, mostly on clusters that talosctl built and no TalosCluster manages.

mod clock;
mod faults;
mod managed;
mod samples;
mod stage;
mod takeover;
