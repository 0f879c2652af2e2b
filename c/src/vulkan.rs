//! Recording a module into the caller's own command buffers.

use std::{
    collections::HashMap,
    ffi::{c_char, c_void},
};

use kernsmith::{
    Result,
    runtime::{
        Embedded, Embedding,
        ash::{
            self,
            vk::{
                self, Buffer as VkBuffer, CommandBuffer as VkCommandBuffer, Device as VkDevice, Handle,
                Instance as VkInstance, PhysicalDevice as VkPhysicalDevice,
                PhysicalDeviceFeatures2 as VkPhysicalDeviceFeatures2, Queue as VkQueue,
            },
        },
    },
};

use crate::{
    PFN_vkGetInstanceProcAddr,
    boundary::{array, create, exclusive, free, give, guarded, is_null, shared, text},
    host::{ks_function, ks_module, ks_status},
    listing::Listing,
};

/// What some modules need of a logical device that you are about to create. One thread at a time may use it.
pub struct ks_embedding {
    embedding: Embedding,
    instance: ash::Instance,
}

/// A module on your device. It owns its weights, scratch memory and pipelines. One thread at a time may use it.
pub struct ks_embedded {
    embedded: Embedded,
    signatures: HashMap<String, Box<ks_function>>,
    listing: Listing,
}

/// Where an input or an output lies.
#[repr(C)]
pub struct ks_range {
    pub name: *const c_char,
    pub buffer: VkBuffer,
    pub offset: u64,
    /// The bytes from `offset` that belong to it. There may be more than its shape needs.
    pub size: u64,
}

/// Is lent the device extensions to enable, and a chain with just the features to enable, to which it may add.
pub type ks_needs_callback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        extensions: *const *const c_char,
        extension_count: u32,
        features: *mut VkPhysicalDeviceFeatures2,
    ),
>;

fn present<T: Handle + Copy>(handle: T, name: &str) -> Result<T> {
    if handle.is_null() { Err(is_null(name)) } else { Ok(handle) }
}

/// Describes one of your instance's devices. `api_version` is the one that you created the instance with: 1.1 or later.
///
/// The instance must outlast this, and every module that it loads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedding_new(
    get_instance_proc_addr: PFN_vkGetInstanceProcAddr,
    instance: VkInstance,
    api_version: u32,
    physical_device: VkPhysicalDevice,
    embedding: *mut *mut ks_embedding,
) -> ks_status {
    // SAFETY: the header's contract.
    unsafe {
        create(embedding, "embedding", || {
            let get_instance_proc_addr = get_instance_proc_addr.ok_or_else(|| is_null("get_instance_proc_addr"))?;
            let entry = ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr });
            let instance = ash::Instance::load(entry.static_fn(), present(instance, "instance")?);
            let embedding =
                Embedding::new(&entry, &instance, api_version, present(physical_device, "physical_device")?)?;
            Ok(ks_embedding { embedding, instance })
        })
    }
}

/// Adds a module's needs. It fails if the device cannot run the module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedding_require(embedding: *mut ks_embedding, module: *const ks_module) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe { exclusive(embedding, "embedding")?.embedding.require(&shared(module, "module")?.module) })
}

/// Calls `callback` once with the needs so far, for it to create your device. It must return, and not throw or jump.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedding_with_needs(
    embedding: *const ks_embedding,
    callback: ks_needs_callback,
    user_data: *mut c_void,
) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe {
        let embedding = &shared(embedding, "embedding")?.embedding;
        let callback = callback.ok_or_else(|| is_null("callback"))?;
        let names = Vec::from_iter(embedding.extensions().iter().map(|name| name.as_ptr()));
        embedding.with_features(|mut features| callback(user_data, names.as_ptr(), names.len() as u32, &mut features));
        Ok(())
    })
}

/// Uploads a module's weights through `queue`, which no other thread may use meanwhile.
///
/// The device has what was required for the module, and must outlast the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedding_load(
    embedding: *const ks_embedding,
    module: *const ks_module,
    device: VkDevice,
    queue_family: u32,
    queue: VkQueue,
    embedded: *mut *mut ks_embedded,
) -> ks_status {
    // SAFETY: the header's contract.
    unsafe {
        create(embedded, "embedded", || {
            let ks_embedding { embedding, instance } = shared(embedding, "embedding")?;
            let module = &shared(module, "module")?.module;
            let device = ash::Device::load(instance.fp_v1_0(), present(device, "device")?);
            let embedded = embedding.load(module, &device, queue_family, present(queue, "queue")?)?;
            Ok(ks_embedded { embedded, signatures: HashMap::new(), listing: Listing::default() })
        })
    }
}

/// What it has loaded stays usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedding_free(embedding: *mut ks_embedding) {
    // SAFETY: the header's contract.
    unsafe { free(embedding) }
}

/// The ports of what ks_embedded_record() takes this name for, with no size free. They last until it is forgotten.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedded_signature(
    embedded: *mut ks_embedded,
    function: *const c_char,
    signature: *mut *const ks_function,
) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe {
        let ks_embedded { embedded, signatures, listing } = exclusive(embedded, "embedded")?;
        let name = text(function, "function")?;
        let found = embedded.signature(name)?;
        let listed = signatures.entry(name.to_owned()).or_insert_with(|| Box::new(listing.fixed(found)));
        give(signature, "signature", &raw const **listed)
    })
}

/// Records one run of a function. One with free sizes is named with them, as in "batch=2,seq=16".
///
/// Inputs are read and outputs written by transfers, so their buffers need that usage, and you owe barriers against the
/// transfer stage before and after. All runs of one module go to one queue. The first record of a name builds its
/// pipelines, and may submit to the queue that it was loaded with. Recording changes the bound compute pipeline,
/// descriptor set 0 and the push constants.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedded_record(
    embedded: *mut ks_embedded,
    commands: VkCommandBuffer,
    function: *const c_char,
    inputs: *const ks_range,
    input_count: usize,
    outputs: *const ks_range,
    output_count: usize,
) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe {
        let ranges = |ranges: *const ks_range, count: usize, name: &str| -> Result<Vec<_>> {
            let mut named = Vec::new();
            for &ks_range { name, buffer, offset, size } in array(ranges, count, name)? {
                let range = vk::DescriptorBufferInfo { buffer: present(buffer, "buffer")?, offset, range: size };
                named.push((text(name, "name")?, range));
            }
            Ok(named)
        };
        let (inputs, outputs) = (ranges(inputs, input_count, "inputs")?, ranges(outputs, output_count, "outputs")?);
        let embedded = &mut exclusive(embedded, "embedded")?.embedded;
        embedded.record(present(commands, "commands")?, text(function, "function")?, &inputs, &outputs)
    })
}

/// Gives KS_DATA if a kernel met a fault in the function's last run. Every submitted run of it must have ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedded_check(embedded: *mut ks_embedded, function: *const c_char) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe { exclusive(embedded, "embedded")?.embedded.check(text(function, "function")?) })
}

/// Starts the random numbers of later runs from `seed`. Every submitted run must have ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedded_set_seed(embedded: *mut ks_embedded, seed: u64) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe { exclusive(embedded, "embedded")?.embedded.set_seed(seed) })
}

/// Frees what the names so far hold. None of the command buffers that were recorded with them may run again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedded_forget_recordings(embedded: *mut ks_embedded) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe {
        let ks_embedded { embedded, signatures, listing } = exclusive(embedded, "embedded")?;
        embedded.forget_recordings();
        (*signatures, *listing) = Default::default();
        Ok(())
    })
}

/// Every submitted run must have ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_embedded_free(embedded: *mut ks_embedded) {
    // SAFETY: the header's contract.
    unsafe { free(embedded) }
}
