// What the sanitiser puts after a kernel: the functions that its probes call, and a `main` around the kernel's own.
// The host defines the macros, and reads the log as log.rs describes it. The code has no loop, and each logging function
// one write, since drivers compile a copy of it for each probe.
#extension GL_KHR_shader_subgroup_basic : require

layout(binding = KS_LOG_BINDING, std430) buffer ks_Log {
    uint ks_event_count, ks_stray_count, ks_least_stray_thread, ks_watched_at_ends;
    uint ks_junk;
    uvec4 ks_bounds[KS_BOUNDS];
    uvec4 ks_strays[KS_STRAYS];
    uvec4 ks_events[];
};

const uint KS_NO_SITE = ~0u;
// The first site of the function at hand.
uint ks_first_site = 0u;
// This thread's first index that was out of bounds.
uint ks_stray_site = KS_NO_SITE, ks_stray_index = 0u;
uint ks_grid_thread = 0u, ks_last_event = 0u;
bool ks_is_watched = false;

uint ks_probe_junk() {
    return ks_junk;
}

void ks_probe_shift(const uint ks_sites) {
    ks_first_site += ks_sites;
}

uint ks_probe_index(const uint ks_site, const uint ks_at, const uint ks_least, const bool ks_is_valid) {
    bool ks_is_first = all(bvec2(!ks_is_valid, ks_stray_site == KS_NO_SITE));
    ks_stray_index = mix(ks_stray_index, ks_at, ks_is_first);
    ks_stray_site = mix(ks_stray_site, ks_first_site + ks_site, ks_is_first);
    return mix(ks_least, ks_at, ks_is_valid);
}

uint ks_probe_below(const uint ks_site, const uint ks_at, const uint ks_len) {
    return ks_probe_index(ks_site, ks_at, 0u, ks_at < ks_len);
}

// A bound is the least index, the number of indices, and the bits that must be zero.
uvec3 ks_own_bounds[KS_BOUNDS];

uint ks_probe_within(const uint ks_site, const uint ks_at, const uint ks_bound) {
    uvec3 ks_own = ks_own_bounds[ks_bound];
    return ks_probe_index(ks_site, ks_at, ks_own.x, all(bvec2(ks_at - ks_own.x < ks_own.y, (ks_at & ks_own.z) == 0u)));
}

// What does not fit lands on the last event, which the host ignores.
void ks_probe_log(const bool ks_is_wanted, const uint ks_site, const uint ks_cell, const uint ks_value) {
    if (ks_is_wanted) {
        uint ks_at = min(atomicAdd(ks_event_count, 1u), ks_last_event);
        ks_events[ks_at] = uvec4(ks_first_site + ks_site, ks_grid_thread, ks_cell, ks_value);
    }
}

void ks_probe_event(const uint ks_site, const uint ks_cell, const uint ks_value) {
    ks_probe_log(ks_is_watched, ks_site, ks_cell, ks_value);
}

void ks_probe_event_if(const bool ks_holds, const uint ks_site, const uint ks_cell) {
    ks_probe_log(ks_is_watched && ks_holds, ks_site, ks_cell, 0u);
}

void ks_probe_event_unless(const bool ks_holds, const uint ks_site, const uint ks_cell) {
    ks_probe_event_if(!ks_holds, ks_site, ks_cell);
}

void ks_probe_subgroup_event(const uint ks_site, const uint ks_cell, const uint ks_value) {
    ks_probe_log(ks_is_watched && subgroupElect(), ks_site, ks_cell, ks_value);
}

void ks_probe_workgroup_event(const uint ks_site, const uint ks_cell, const uint ks_value) {
    ks_probe_log(ks_is_watched && gl_LocalInvocationIndex == 0u, ks_site, ks_cell, ks_value);
}

void ks_probe_subgroup_barrier(const uint ks_site) {
    ks_probe_log(ks_is_watched, ks_site, 0u, gl_SubgroupID);
}

void ks_probe_print(const uint ks_site, const uint ks_bits) {
    ks_probe_log(true, ks_site, 0u, ks_bits);
}

void ks_probe_begin() {
    uint ks_group = (gl_WorkGroupID.z * gl_NumWorkGroups.y + gl_WorkGroupID.y) * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    uint ks_groups = gl_NumWorkGroups.x * gl_NumWorkGroups.y * gl_NumWorkGroups.z;
    ks_grid_thread = ks_group * KS_GROUP_THREADS + gl_LocalInvocationIndex;
    ks_is_watched = min(ks_group, ks_groups - 1u - ks_group) < ks_watched_at_ends;
    ks_last_event = uint(ks_events.length()) - 1u;
    ks_own_bounds = KS_READ_BOUNDS;

    // glslang drops a function that nothing calls.
    if (false) {
        ks_probe_shift(ks_probe_below(0u, 0u, 0u) + ks_probe_within(0u, 0u, 0u));
        ks_probe_event(0u, 0u, 0u);
        ks_probe_event_unless(true, 0u, 0u);
        ks_probe_subgroup_event(0u, 0u, 0u);
        ks_probe_workgroup_event(0u, 0u, 0u);
        ks_probe_subgroup_barrier(0u);
        ks_probe_print(0u, ks_probe_junk());
    }
}

// Only a thread that is the least so far takes up room, so the least of all is seldom lost.
void ks_probe_end() {
    if (ks_stray_site != KS_NO_SITE && atomicMin(ks_least_stray_thread, ks_grid_thread) >= ks_grid_thread) {
        uint ks_at = atomicAdd(ks_stray_count, 1u);
        if (ks_at < KS_STRAYS) ks_strays[ks_at] = uvec4(ks_stray_site, ks_grid_thread, ks_stray_index, 0u);
    }
}

void main() {
    ks_probe_begin();
    ks_probed_main();
    ks_probe_end();
}
