{# For kernels in which each team of TEAM neighbouring threads shares one sum, whose type the kernel defines as Sum.
   Launch them with `groups = "sums | ceil_div(by=128 // TEAM)"`. #}
{% if 128 % TEAM != 0 %}{{ throw(message="lib/team.glsl needs TEAM to divide 128, and it is " ~ TEAM) }}{% endif %}
layout(local_size_x = 128) in;

#define TEAM_INDEX (GROUP_INDEX * (128u / TEAM) + gl_LocalInvocationIndex / TEAM)
#define TEAM_LANE (gl_LocalInvocationIndex % TEAM)

shared Sum team_shares[128];

// Every thread calls this, once. Only a team's first lane gets the total.
Sum team_sum(Sum share) {
{% if TEAM > 1 %}
    team_shares[gl_LocalInvocationIndex] = share;
    barrier();
    if (TEAM_LANE != 0u) return share;
    for (uint lane = 1u; lane < TEAM; lane++) share += team_shares[gl_LocalInvocationIndex + lane];
{% endif %}
    return share;
}
