//! The validation layer, set up for tests.

use std::{
    ffi::{CStr, c_void},
    ptr,
    sync::{Arc, Mutex},
};

use ash::vk;

use crate::runtime::lock;

pub(super) const LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// The layer's warnings and errors. It outlives its device, so it also hears of objects that were never destroyed.
#[derive(Clone, Debug, Default)]
pub struct ValidationLog(Arc<Mutex<Vec<String>>>);

impl ValidationLog {
    /// The messages since the last call.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }

    pub(super) fn messenger(&self) -> vk::DebugUtilsMessengerCreateInfoEXT<'_> {
        use vk::DebugUtilsMessageSeverityFlagsEXT as Severity;
        vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(Severity::WARNING | Severity::ERROR)
            .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
            .pfn_user_callback(Some(collect))
            .user_data(Arc::as_ptr(&self.0).cast_mut().cast())
    }
}

/// Without the heuristic, synchronisation validation sees nothing that a dispatch touches.
pub(super) fn settings() -> [vk::LayerSettingEXT<'static>; 2] {
    static ON: vk::Bool32 = vk::TRUE;
    [c"validate_sync", c"syncval_shader_accesses_heuristic"].map(|name| {
        let setting = vk::LayerSettingEXT { value_count: 1, p_values: ptr::from_ref(&ON).cast(), ..Default::default() };
        setting.layer_name(LAYER).setting_name(name).ty(vk::LayerSettingTypeEXT::BOOL32)
    })
}

unsafe extern "system" fn collect(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    log: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, and the pointer that `messenger` gave it, whose log the instance keeps.
    let (id, text, log) =
        unsafe { ((*data).message_id_name_as_c_str(), (*data).message_as_c_str(), &*log.cast::<Mutex<Vec<String>>>()) };
    let [id, text] = [id, text].map(|text| text.unwrap_or_default().to_string_lossy());
    lock(log).push(format!("{id}: {text}"));
    vk::FALSE
}
