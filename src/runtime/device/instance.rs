//! The Vulkan loader, opened at run time, and an instance of it.

use std::{ffi::CStr, path::Path};

use ash::{Entry, ext, khr, vk};

use super::validation::{self, ValidationLog};
use crate::{Result, process::DRIVER, target::Version};

/// The newest Vulkan whose rules this runtime follows.
pub(super) const API_VERSION: u32 = vk::make_api_version(0, 1, 4, 0);

pub(super) const INSTALL_DRIVER: &str = "install your GPU's driver, or a software driver such as Mesa's lavapipe \
    (mesa-vulkan-drivers on Debian and Ubuntu; MoltenVK on macOS)";

const LOADERS: &str = "libvulkan1 on Debian and Ubuntu, vulkan-loader on Fedora and in Homebrew; on Windows it comes \
    with the driver";

/// macOS searches neither the Vulkan SDK's folder nor Homebrew's. MoltenVK also works with no loader before it.
const OTHER_LOADERS: &[&str] = match cfg!(target_os = "macos") {
    true => &["/usr/local/lib/libvulkan.dylib", "/opt/homebrew/lib/libvulkan.dylib", "libMoltenVK.dylib"],
    false => &[],
};

pub(in crate::runtime) struct Instance {
    pub entry: Entry,
    pub raw: ash::Instance,
    /// The messenger points into the log.
    messenger: Option<(vk::DebugUtilsMessengerEXT, ValidationLog)>,
    is_owned: bool,
}

impl Instance {
    pub fn new(loader: Option<&Path>, log: Option<ValidationLog>) -> Result<Self> {
        let (entry, _) = open_loader(loader)?;
        // SAFETY: this query takes no handles.
        let offered = unsafe { entry.enumerate_instance_extension_properties(None) };

        let application = vk::ApplicationInfo::default().engine_name(c"kernsmith").api_version(API_VERSION);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        let mut extensions = Vec::new();
        if lists(&offered.unwrap_or_default(), khr::portability_enumeration::NAME) {
            extensions.push(khr::portability_enumeration::NAME.as_ptr());
            info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        let (layers, settings) = ([validation::LAYER.as_ptr()], validation::settings());
        let mut settings = vk::LayerSettingsCreateInfoEXT::default().settings(&settings);
        if log.is_some() {
            extensions.extend([ext::debug_utils::NAME.as_ptr(), ext::layer_settings::NAME.as_ptr()]);
            info = info.enabled_layer_names(&layers).push_next(&mut settings);
        }

        // SAFETY: everything that `info` points to outlives the call.
        let raw = unsafe { entry.create_instance(&info.enabled_extension_names(&extensions), None) };
        let raw = raw.map_err(|cause| match cause {
            vk::Result::ERROR_LAYER_NOT_PRESENT => {
                error!(NoDevice, "a Vulkan layer is missing; install the validation layer, {:?}", validation::LAYER)
            }
            _ => error!(NoDevice, "the Vulkan loader found no working driver ({cause:?}); {INSTALL_DRIVER}"),
        })?;
        let mut instance = Self { entry, raw, messenger: None, is_owned: true };
        if let Some(log) = log {
            // SAFETY: the extension is enabled, and the log is kept until the messenger is destroyed.
            let messenger = unsafe { instance.debug_utils().create_debug_utils_messenger(&log.messenger(), None) };
            let messenger =
                messenger.map_err(|cause| error!(Device, "cannot listen to the validation layer").caused_by(cause))?;
            instance.messenger = Some((messenger, log));
        }
        Ok(instance)
    }

    /// An instance that its owner destroys, once this is dropped.
    pub fn borrowed(entry: &Entry, raw: &ash::Instance) -> Self {
        Self { entry: entry.clone(), raw: raw.clone(), messenger: None, is_owned: false }
    }

    fn debug_utils(&self) -> ext::debug_utils::Instance {
        ext::debug_utils::Instance::new(&self.entry, &self.raw)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if DRIVER.is_inherited() {
            // To unload the library would run the driver's own clean-up.
            return std::mem::forget(self.entry.clone());
        }
        // SAFETY: every logical device keeps its instance alive, so none is left.
        unsafe {
            if let Some((messenger, _)) = self.messenger {
                self.debug_utils().destroy_debug_utils_messenger(messenger, None);
            }
            if self.is_owned {
                self.raw.destroy_instance(None);
            }
        }
    }
}

/// The loader, and its version of Vulkan.
pub(super) fn open_loader(path: Option<&Path>) -> Result<(Entry, Version)> {
    DRIVER.claim()?;
    // SAFETY: each library is the system's Vulkan loader, or one that the caller names as such.
    let open = |path: &Path| unsafe { Entry::load_from(path) };
    let or_elsewhere = |cause| OTHER_LOADERS.iter().find_map(|path| open(path.as_ref()).ok()).ok_or(cause);
    // SAFETY: as above.
    let entry = path.map_or_else(|| unsafe { Entry::load() }.or_else(or_elsewhere), open).map_err(|cause| {
        error!(NoDevice, "cannot open the Vulkan loader ({cause}); install it ({LOADERS}), and {INSTALL_DRIVER}")
    })?;
    // SAFETY: this query takes no handles.
    let version = unsafe { entry.try_enumerate_instance_version() }.ok().flatten().unwrap_or(vk::API_VERSION_1_0);
    let is_recent = version >= vk::API_VERSION_1_1;
    ensure!(is_recent, NoDevice, "the Vulkan loader has only Vulkan 1.0; install one with 1.1 or later");
    Ok((entry, Version::new(vk::api_version_major(version) as _, vk::api_version_minor(version) as _)))
}

pub(super) fn lists(extensions: &[vk::ExtensionProperties], name: &CStr) -> bool {
    extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}
