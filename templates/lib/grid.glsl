{# A thread's place in the grid. These hold when a long line of workgroups is wrapped into a rectangle. #}
#define GROUP_INDEX ((gl_WorkGroupID.z * gl_NumWorkGroups.y + gl_WorkGroupID.y) * gl_NumWorkGroups.x + gl_WorkGroupID.x)
#define THREAD_INDEX \
    (GROUP_INDEX * (gl_WorkGroupSize.x * gl_WorkGroupSize.y * gl_WorkGroupSize.z) + gl_LocalInvocationIndex)
#define ks_ceil_div(a, b) (((a) + (b) - 1u) / (b))
