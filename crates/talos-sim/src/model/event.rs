//! What a machine tells the subscribers of its event stream.

use talos_proto::machine::{MachineStatusEvent, SequenceEvent, TaskEvent};

use super::{Machine, Service};

#[derive(Clone)]
pub(crate) struct Event {
    /// Events do not outlive the boot in which they happened.
    pub(crate) boot: String,
    /// Names the call that caused the event; empty if none did.
    pub(crate) actor: String,
    pub(crate) happening: Happening,
}

#[derive(Clone)]
pub(crate) enum Happening {
    Sequence(SequenceEvent),
    Task(TaskEvent),
    Service(&'static str, Service),
    Status(MachineStatusEvent),
}

impl Machine {
    pub(super) fn emit(&mut self, actor: &str, happening: Happening) {
        if let Some(boot) = &self.boot {
            self.events.push(Event { boot: boot.id.clone(), actor: actor.to_owned(), happening });
            self.changed = true;
        }
    }
}
