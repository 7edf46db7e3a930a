//! Which tools, at which versions.

use std::path::Path;
use std::process::Command;

pub(super) struct Tool {
    pub(super) name: &'static str,
    pub(super) maker: Maker,
    pub(super) conda_package: &'static str,
    version_arguments: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub(super) enum Maker {
    Talos,
    Etcd,
    Kubernetes,
    Sops,
    Helm,
    SeaweedFs,
}

pub(super) static TOOLS: [Tool; 10] = [
    Tool {
        name: "talosctl",
        maker: Maker::Talos,
        conda_package: "talosctl",
        version_arguments: &["version", "--client", "--short"],
    },
    Tool { name: "etcd", maker: Maker::Etcd, conda_package: "etcd", version_arguments: &["--version"] },
    Tool { name: "etcdctl", maker: Maker::Etcd, conda_package: "etcd", version_arguments: &["version"] },
    kubernetes_server("kube-apiserver"),
    kubernetes_server("kube-controller-manager"),
    kubernetes_server("kube-scheduler"),
    Tool {
        name: "kubectl",
        maker: Maker::Kubernetes,
        conda_package: "kubernetes-client",
        version_arguments: &["version", "--client"],
    },
    Tool {
        name: "sops",
        maker: Maker::Sops,
        conda_package: "go-sops",
        // Left to itself, it asks GitHub for the latest release.
        version_arguments: &["--version", "--disable-version-check"],
    },
    Tool {
        name: "helm",
        maker: Maker::Helm,
        conda_package: "kubernetes-helm",
        version_arguments: &["version", "--short"],
    },
    Tool { name: "weed", maker: Maker::SeaweedFs, conda_package: "seaweedfs", version_arguments: &["version"] },
];

const fn kubernetes_server(name: &'static str) -> Tool {
    Tool { name, maker: Maker::Kubernetes, conda_package: "kubernetes-server", version_arguments: &["--version"] }
}

/// etcd 3.4 refuses to start on Arm.
pub(super) const ETCD_FOR_ARM: &str = "3.5.21";

impl Tool {
    pub(super) fn pinned(&self) -> &'static str {
        match self.maker {
            Maker::Talos => "1.12.6",
            Maker::Etcd => "3.4.16",
            Maker::Kubernetes => "1.34.3",
            Maker::Sops => "3.13.1",
            Maker::Helm => "4.2.0",
            Maker::SeaweedFs => "4.18",
        }
    }

    /// Whether a program runs, and is of the pinned minor version.
    pub(super) fn fits(&self, program: &Path) -> bool {
        let output = Command::new(program).args(self.version_arguments).output();
        output.is_ok_and(|output| output.status.success() && self.accepts(&String::from_utf8_lossy(&output.stdout)))
    }

    fn accepts(&self, version_output: &str) -> bool {
        let found = minor_version(version_output);
        found == minor_version(self.pinned())
            || matches!(self.maker, Maker::Etcd) && found == minor_version(ETCD_FOR_ARM)
    }
}

/// The major and minor number of the first version in a text.
fn minor_version(text: &str) -> Option<(u32, u32)> {
    text.split_whitespace().find_map(|word| {
        let mut numbers = word.trim_start_matches('v').split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_fits_at_any_patch_of_its_pinned_minor_version() {
        for (name, output, fits) in [
            ("talosctl", "Client:\nTalos v1.12.11\n", true),
            ("talosctl", "Client:\nTalos v1.14.0-rc.1\n", false),
            ("etcd", "etcd Version: 3.4.16\nGit SHA: Not provided\nGo Version: go1.16.4\n", true),
            ("etcd", "etcd Version: 3.5.9\n", true),
            ("etcd", "etcd Version: 3.6.0\n", false),
            ("kube-apiserver", "Kubernetes v1.34.0+k3s1\n", true),
            ("kubectl", "Client Version: v1.3.4\nKustomize Version: v1.34.3\n", false),
            ("kubectl", "", false),
            ("weed", "version 30GB 4.18  linux amd64\n", true),
            ("sops", "sops 3.13.0\n", true),
        ] {
            let tool = TOOLS.iter().find(|tool| tool.name == name).unwrap();
            assert_eq!(tool.accepts(output), fits, "{output}");
        }
    }
}
