//! The lines of machined's log that tell of an installer's run, in the forms of 1.13 and 1.14.

use std::time::SystemTime;

use serde_json::json;

use super::{Machine, Time};

pub(super) enum Line<'a> {
    Starting(&'a str),
    Progress(&'a str),
    Exited(i32),
    /// What the gRPC server notes of any call that fails.
    CallFailed(&'a str),
}

impl Machine {
    pub(super) fn log(&mut self, line: Line<'_>, now: Time) {
        let disk = self.installation.as_ref().map(|it| self.hardware.disks[it.disk].path()).unwrap_or_default();
        let Some(boot) = &mut self.boot else { return };
        let time = jiff::Timestamp::try_from(SystemTime::UNIX_EPOCH + now).unwrap_or_default();
        let plain = |prefix: &str, text: String| format!("{prefix} {} {text}\n", time.strftime("%Y/%m/%d %H:%M:%S"));
        let structured = |level: &str, message: &str, fields: String| {
            let fields = format!(r#"{{"component": "machined", "service": "lifecycle", {fields}}}"#);
            format!("{time:.3} \x1b[{level}\x1b[0m {message} {fields}\n")
        };
        let (info, warning) = ("34mINFO", "33mWARN");
        boot.log += &match (line, boot.release.minor) {
            (Line::Starting(image), ..14) => {
                plain("[talos]", format!("starting upgrade: installer_image={image}, disk={disk}"))
            }
            (Line::Exited(0), ..14) => plain("[talos]", "upgrade completed successfully: exit_code=0".into()),
            (Line::Exited(code), ..14) => plain("[talos]", format!("upgrade failed: exit_code={code}")),
            (Line::Starting(image), _) => structured(
                info,
                "starting upgrade",
                format!(r#""installer_image": {}, "disk": "{disk}""#, json!(image)),
            ),
            (Line::Exited(0), _) => structured(info, "upgrade completed", r#""exit_code": 0"#.into()),
            (Line::Exited(code), _) => structured(warning, "upgrade failed", format!(r#""exit_code": {code}"#)),
            (Line::Progress(text), _) => structured(info, "upgrade progress", format!(r#""message": {}"#, json!(text))),
            (Line::CallFailed(error), _) => {
                let call = "Internal [/machine.LifecycleService/Upgrade] 1ms stream";
                plain("machined", format!("{call} rpc error: code = Internal desc = {error} ()"))
            }
        };
    }
}
