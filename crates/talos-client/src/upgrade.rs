//! Writing another Talos to a node's spare slot, and going back to the one before.

use talos_proto::machine::installer_progress::Response;
use talos_proto::machine::{InstallerRequest, InstallerSource, UpgradeRequest, upgrade_request};

use crate::error::{Cause, Error, printable};
use crate::{ImageStore, Node, RebootMode};

const LAST_LINES: usize = 5;
const LAST_BYTES: usize = 2_048;

/// The choices in [`Node::upgrade_legacy`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LegacyUpgrade {
    /// Reboot undrained, install early in that boot, and reboot again. The first new boot id has the old version.
    pub stage: bool,
    /// Skip the node's checks of etcd.
    pub force: bool,
    /// How it reboots.
    pub reboot_mode: RebootMode,
}

/// How a run of the installer ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Installed {
    /// 0 if the next boot will start the new image.
    pub exit_code: i32,
    /// The last few lines that it printed. They can quote the config: scrub them before you show them.
    pub last_words: String,
}

impl Node {
    /// The upgrade of Talos up to 1.12: the node pulls the installer and checks etcd, replies, and then drains itself,
    /// installs and reboots. It does so even if it already runs that image.
    ///
    /// The reply is no proof: look for a new [boot id](Self::boot_id) with the new version.
    pub async fn upgrade_legacy(&self, image: &str, options: LegacyUpgrade) -> Result<(), Error> {
        let LegacyUpgrade { stage, force, reboot_mode } = options;
        let reboot_mode = match reboot_mode {
            RebootMode::Default => upgrade_request::RebootMode::Default,
            RebootMode::PowerCycle => upgrade_request::RebootMode::Powercycle,
        };
        // On later patch releases `preserve` would switch the etcd checks off.
        let request =
            UpgradeRequest { image: image.into(), preserve: false, stage, force, reboot_mode: reboot_mode.into() };
        let call = async { Ok(self.connection.machine().upgrade(request).await?) };
        self.connection.transfer("upgrading", call).await.map(drop)
    }

    /// The upgrade from Talos 1.13: runs an installer that was [pulled](Self::pull) into [`ImageStore::System`].
    ///
    /// The node checks nothing, drains nothing and does not reboot. **An installer that fails is no error:** look at
    /// the exit code. One that has started runs on if the call is lost; see [`Self::last_installer_run`].
    pub async fn run_installer(&self, pulled_name: &str) -> Result<Installed, Error> {
        let source = InstallerSource { image_name: pulled_name.into() };
        let request = InstallerRequest { containerd: Some(ImageStore::System.instance()), source: Some(source) };
        let call = async {
            let mut replies = self.connection.lifecycle().upgrade(request).await?.into_inner();
            let mut output = String::new();
            while let Some(reply) = replies.message().await? {
                match reply.progress.and_then(|progress| progress.response) {
                    Some(Response::ExitCode(exit_code)) => {
                        // Up to the stream's end the node still holds its lock. The outcome is known either way.
                        let _ = replies.message().await;
                        return Ok(Installed { exit_code, last_words: last_lines(&output) });
                    }
                    Some(Response::Message(chunk)) => {
                        output += &chunk;
                        output.drain(..output.ceil_char_boundary(output.len().saturating_sub(LAST_BYTES)));
                    }
                    None => {}
                }
            }
            Err(Cause::Malformed("ended without the installer's exit code"))
        };
        self.connection.transfer("running the installer on", call).await
    }

    /// Points the boot loader at the other slot and reboots, undrained. **A second call swaps back.**
    pub async fn rollback(&self) -> Result<(), Error> {
        let call = async { Ok(self.connection.machine().rollback(()).await?) };
        self.connection.change("rolling back", call).await.map(drop)
    }
}

fn last_lines(output: &str) -> String {
    let output = printable(output);
    let lines: Vec<_> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_words_are_five_lines_without_escapes() {
        assert_eq!(last_lines("1\n2\n3\r\n\n4\n5\n\x1b[2J6\n"), "2\n3\n4\n5\n[2J6");
    }
}
