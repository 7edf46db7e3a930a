//! What is left of a plan when some of its statuses could not be stored.

use std::collections::BTreeSet;

use crate::plan::Plan;
use crate::report::ObjectName;
use crate::run::{Call, Deed};

impl Plan {
    /// Drops all that would be told of these objects or done for them, since a successor would know nothing of it.
    pub fn withhold(&mut self, unrecorded: &BTreeSet<ObjectName>) {
        let is_machine_recorded = |name: &String| !unrecorded.contains(&ObjectName::Machine(name.clone()));
        self.events.retain(|event| !unrecorded.contains(&event.object));
        self.steps.retain(|step| is_machine_recorded(&step.machine));
        self.work.retain(|operation, _| !unrecorded.contains(&ObjectName::Operation(operation.clone())));

        // A config that is sent is noted in the machine's status too.
        let may_go = |call: &Call| !matches!(call.deed, Deed::Apply { .. }) || is_machine_recorded(&call.machine);
        self.work.values_mut().for_each(|work| work.calls.retain(may_go));
    }
}
