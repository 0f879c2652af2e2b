{# Makes fragments of the chunks that lanes have read. Four lanes, a quad, hold 32 terms of a line: a row of the left
   factor or a column of the right. Which terms meet in which of the SLICES products does not matter.

   Which lane holds which element of a fragment is the driver's secret, so the chunks pass through a strip of shared
   memory. But NVIDIA's devices give each line to one quad, and a kernel that has seen so leaves them where they are. #}
#define QUAD (LANE / 4u)
#define QUAD_LANE (LANE % 4u)

// A sweep is the lines that a subgroup's quads read at once. A fragment has SWEEPS of them.
const uint QUADS = LANES / 4u, SWEEPS = FM / QUADS, SLICES = 32u / FK;
#define STRIP (gl_SubgroupID * FM * 4u)

void fill_strip(Chunk chunks[SWEEPS]) {
    strip_barrier();
    EACH(sweep, SWEEPS) staged[STRIP + sweep * LANES + LANE] = chunks[sweep];
    strip_barrier();
}

{% for side in [["lefts", "Left", "BY_ROWS"], ["rights", "Right", "B_LAYOUT"]] %}
{{ side[1] }}[SLICES] to_{{ side[0] }}(Chunk chunks[SWEEPS], bool in_place) {
    {{ side[1] }} slices[SLICES];
{% if may_hold_lines %}
    if (in_place) {
        EACH(slice, SLICES) {
            slices[slice] = {{ side[1] }}(0.0);
            EACH(pair, 4u) {
                f16vec2 halves = unpackFloat2x16(chunks[pair / 2u][2u * slice + pair % 2u]);
                slices[slice][2u * pair] = halves.x;
                slices[slice][2u * pair + 1u] = halves.y;
            }
        }
        return slices;
    }
{% endif %}
    fill_strip(chunks);
    EACH(slice, SLICES) coopMatLoad(slices[slice], staged, STRIP + slice * FK / CHUNK, 4u, {{ side[2] }});
    return slices;
}

{% endfor %}
{% if may_hold_lines %}
// The two f16 in the strip's word `place`, which differ from all others.
#define NUMBER(place) (0x40003c00u + (place) * 0x10001u)
#define WORD(fragment, pair) packFloat2x16(f16vec2(fragment[2u * pair], fragment[2u * pair + 1u]))

bool quads_hold_lines() {
    staged[STRIP + LANE] = NUMBER(4u * LANE + uvec4(0u, 1u, 2u, 3u));
    strip_barrier();
    Left lefts;
    Right rights;
    coopMatLoad(lefts, staged, STRIP, 2u, BY_ROWS);
    coopMatLoad(rights, staged, STRIP, 2u, B_LAYOUT);
    uint differences = 0u;
    EACH(pair, 4u) {
        uint expected = NUMBER((pair / 2u * QUADS + QUAD) * 8u + pair % 2u * 4u + QUAD_LANE);
        differences |= (WORD(lefts, pair) ^ expected) | (WORD(rights, pair) ^ expected);
    }
    return lefts.length() == 8 && rights.length() == 8 && subgroupAll(differences == 0u);
}
{% endif %}
