//! Reading and replacing the images whose versions only an upgrade may move.

use serde_json::{Value as Json, json};

use crate::decode::DIRECTIVE;
use crate::query::KUBERNETES_IMAGES;
use crate::{Config, Error, Image, Patch, Source, Version};

/// A part of Kubernetes whose image a config names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Component {
    /// kube-apiserver.
    ApiServer,
    /// kube-controller-manager.
    ControllerManager,
    /// kube-scheduler.
    Scheduler,
    /// kube-proxy.
    Proxy,
    /// The kubelet, which alone concerns workers.
    Kubelet,
}

impl Component {
    /// All of them, in the order in which they are upgraded.
    pub const ALL: [Self; 5] = [Self::ApiServer, Self::ControllerManager, Self::Scheduler, Self::Proxy, Self::Kubelet];

    /// Its name, which is also the last part of its image's repository.
    pub fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Proxy => "kube-proxy",
            Self::Kubelet => "kubelet",
        }
    }

    /// The image that Talos takes for this release unless told otherwise.
    pub fn default_image(self, version: &Version) -> String {
        let registry = if self == Self::Kubelet { "ghcr.io/siderolabs" } else { "registry.k8s.io" };
        format!("{registry}/{}:{version}", self.name())
    }

    fn paths(self) -> [&'static str; 2] {
        let [kubelet, api_server, controller_manager, scheduler, proxy] = KUBERNETES_IMAGES;
        match self {
            Self::ApiServer => api_server,
            Self::ControllerManager => controller_manager,
            Self::Scheduler => scheduler,
            Self::Proxy => proxy,
            Self::Kubelet => kubelet,
        }
    }
}

const INSTALLER: [&str; 2] = ["UnattendedInstallConfig.installer.image", "machine.install.image"];

impl Image {
    /// An image that no config names.
    pub fn new(reference: impl Into<String>) -> Self {
        Self { path: String::new(), reference: reference.into() }
    }

    /// The reference without its tag and digest.
    pub fn repository(&self) -> &str {
        self.repository_and_tag().0
    }

    /// The same image at another version. A variant such as `-fat` stays, and a digest goes.
    pub fn at_version(&self, version: &Version) -> String {
        let (repository, tag) = self.repository_and_tag();
        let number = self.version().map(|old| old.to_string());
        let variant = number.and_then(|old| tag.trim_start_matches('v').strip_prefix(old.trim_start_matches('v')));
        format!("{repository}:{version}{}", variant.unwrap_or_default())
    }

    fn repository_and_tag(&self) -> (&str, &str) {
        let name = self.reference.split('@').next().unwrap_or_default();
        // A colon before the last slash is a registry's port.
        name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, ""))
    }
}

impl Config {
    /// A component's image, if the config states it.
    pub fn image(&self, component: Component) -> Option<Image> {
        component.paths().iter().find_map(|path| Image::at(&self.at(path)))
    }

    /// Whether the config switches a component off.
    pub fn disables(&self, component: Component) -> bool {
        let (own, legacy) = match component {
            Component::ApiServer | Component::Kubelet => return false,
            Component::ControllerManager => {
                ("KubeControllerManagerConfig.enabled", "machine.controlPlane.controllerManager.disabled")
            }
            Component::Scheduler => ("KubeSchedulerConfig.enabled", "machine.controlPlane.scheduler.disabled"),
            Component::Proxy => ("KubeProxyConfig.enabled", "cluster.proxy.disabled"),
        };
        self.at(own).is(false) || self.at(legacy).is(true)
    }

    /// Names a component's image: in its own document if the config has that, and else in the legacy one.
    pub fn set_image(&mut self, component: Component, reference: &str) -> Result<(), Error> {
        self.set_either(component.paths(), json!(reference))
    }

    /// Names the installer's image, in the same way.
    pub fn set_installer_image(&mut self, reference: &str) -> Result<(), Error> {
        self.set_either(INSTALLER, json!(reference))
    }

    /// Leaves a component's image to Talos.
    pub fn remove_image(&mut self, component: Component) -> Result<(), Error> {
        self.image(component).map_or(Ok(()), |_| self.set_either(component.paths(), json!({DIRECTIVE: "delete"})))
    }

    /// Leaves the installer's image to Talos.
    pub fn remove_installer_image(&mut self) -> Result<(), Error> {
        self.installer_image().map_or(Ok(()), |_| self.set_either(INSTALLER, json!({DIRECTIVE: "delete"})))
    }

    /// Whether it has a section or a document that says how Talos is installed.
    pub fn has_install(&self) -> bool {
        self.either("UnattendedInstallConfig", "machine.install").is_set()
    }

    fn set_either(&mut self, [own, legacy]: [&str; 2], value: Json) -> Result<(), Error> {
        let nest = |path: &str| path.rsplit('.').fold(value.clone(), |inner, key| json!({key: inner}));
        let document = match own.split_once('.').filter(|(kind, _)| self.document(kind, None).is_some()) {
            Some((kind, path)) => {
                let mut document = nest(path);
                (document["apiVersion"], document["kind"]) = (json!("v1alpha1"), json!(kind));
                document
            }
            None => nest(legacy),
        };
        self.apply(&Patch::from_documents(&[document], Source::new("upgrade"))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_version_keeps_the_registry_and_the_variant_and_drops_the_digest() {
        for (old, new) in [
            ("registry.example.com:5000/kubelet:v1.34.1-fat", "registry.example.com:5000/kubelet:v1.35.2-fat"),
            ("registry.example.com:5000/kubelet", "registry.example.com:5000/kubelet:v1.35.2"),
            ("kubelet:v1.35.0-rc.1-slim@sha256:00", "kubelet:v1.35.2-slim"),
            ("kubelet:latest", "kubelet:v1.35.2"),
        ] {
            let image = Image::new(old);
            assert_eq!(image.at_version(&Version::new(1, 35, 2)), new);
        }
    }

    #[test]
    fn an_image_goes_where_the_config_keeps_that_component_and_nothing_else_changes() {
        let text = "version: v1alpha1\nmachine: {future: 1}\n---\napiVersion: v1alpha1\nkind: KubeletConfig\nimage: a:v1.0.0\n\
                    ---\napiVersion: v1alpha1\nkind: FromTheFuture\nvalue: 1\n";
        let before = Config::parse_lenient(text).unwrap();
        let mut config = before.clone();
        config.set_image(Component::Kubelet, "a:v1.1.0").unwrap();
        config.set_image(Component::Scheduler, "b:v1.1.0").unwrap();
        config.set_installer_image("c:v1.1.0").unwrap();

        let mut paths: Vec<_> = crate::diff(&before, &config).into_iter().map(|it| it.path).collect();
        paths.sort();
        assert_eq!(paths, ["KubeletConfig.image", "cluster.scheduler.image", "machine.install.image"]);
    }
}
