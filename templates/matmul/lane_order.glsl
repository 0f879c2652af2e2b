{# How pack_lanes.comp lays out the right factor for streamed.comp: by fragment of FK by FN, down K and then across N.
   Within a fragment, each lane's elements lie together in chunks of eight, in the order in which the lane holds them.
   That order is the driver's secret, and neither kernel needs to know it. #}
#define FRAGMENTS_DOWN (ks_ceil_div(K, BK) * (BK / FK))

// Where the chunk that holds this lane's element `e` lies, in words.
uint lane_chunk(uint fragment, int e) {
    Right any;
    uint chunks = ks_ceil_div(uint(any.length()), 8u);
    return 4u * ((fragment * chunks + uint(e) / 8u) * LANES + gl_SubgroupInvocationID);
}
