//! The names of Talos's installer images.

use talos_config::Contract;

use crate::observed::Hardware;

/// The public Image Factory.
pub(crate) const FACTORY: &str = "factory.talos.dev";

/// The installer that no factory built.
pub(crate) const GENERIC: &str = "ghcr.io/siderolabs/installer";

/// The first release for which the generic installer is not published.
pub(crate) const END_OF_GENERIC: Contract = Contract::new(1, 14);

/// The schematic with no extension and no customisation.
pub(crate) const EMPTY_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

/// The schematic that an image or repository is built from, if a factory built it.
pub(crate) fn schematic_of(image: &str) -> Option<&str> {
    let last = image.split('@').next()?.rsplit('/').next()?.split(':').next()?;
    (last.len() == 64 && last.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(last)
}

/// The factory in a repository that [`Hardware::factory_installer`] could have made.
pub(crate) fn factory_of(repository: &str) -> Option<&str> {
    schematic_of(repository)?;
    repository.rsplitn(3, '/').nth(2)
}

impl Hardware {
    /// The repository that keeps its platform, Secure Boot flavour and schematic, unless the default one does.
    pub fn own_installer(&self) -> Option<String> {
        let schematic = self.build.schematic.as_deref().unwrap_or(EMPTY_SCHEMATIC);
        let is_metal = self.platform.as_deref().is_none_or(|platform| ["metal", "container"].contains(&platform));
        let is_plain = is_metal && !self.build.secure_boot && schematic == EMPTY_SCHEMATIC;
        (!is_plain).then(|| self.factory_installer(FACTORY, schematic))
    }

    /// The repository of a schematic's installer for this machine's platform and Secure Boot flavour.
    pub(crate) fn factory_installer(&self, factory: &str, schematic: &str) -> String {
        let platform = match self.platform.as_deref().unwrap_or("metal") {
            // The factory has no installer by that name.
            "equinixMetal" => String::new(),
            platform => format!("{platform}-"),
        };
        let flavour = if self.build.secure_boot { "-secureboot" } else { "" };
        format!("{factory}/{platform}installer{flavour}/{schematic}")
    }

    /// Whether it runs what `image` is built from, as far as the image's name tells.
    pub(crate) fn runs_schematic_of(&self, image: &str) -> bool {
        let is_plain = self.build.extensions.is_empty();
        let running = self.build.schematic.as_deref().or(is_plain.then_some(EMPTY_SCHEMATIC));
        schematic_of(image).is_none_or(|wanted| Some(wanted) == running)
    }

    /// Why `image` would leave this machine unable to boot or to find its platform, as far as the name tells.
    pub(crate) fn misfit_with(&self, image: &str) -> Option<String> {
        let flavour = schematic_of(image).and_then(|_| image.rsplit('/').nth(1));
        let flavour = flavour.or(image.starts_with(GENERIC).then_some("installer"))?;
        let platform = flavour.split_once("-installer").map(|(platform, _)| platform);
        if self.build.secure_boot && !flavour.ends_with("-secureboot") {
            return Some(format!("it boots with Secure Boot, and {image} is no Secure Boot installer"));
        }
        let (platform, running) = platform.zip(self.platform.as_deref())?;
        (platform != running).then(|| format!("it runs on the platform {running}, and {image} is for {platform}"))
    }
}
