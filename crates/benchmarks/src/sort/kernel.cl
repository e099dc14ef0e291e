// A stable radix sort of pairs, by one byte of the key in each pass.
//
// A group ranks a tile, orders it in local memory, and writes each digit's run to where that digit's
// keys of earlier tiles end. It looks that up in scanned counts. Or, if CHAINED, it asks the earlier
// tiles themselves (Adinets and Merrill's Onesweep), and the keys are read once less in each pass.

#define DIGITS 256
#define TILE (GROUP_SIZE * ITEMS)
#define digit_of(key) ((key) >> shift & (DIGITS - 1))

KERNEL void make_pairs(GLOBAL u32 *keys, GLOBAL u32 *values, u32 len, u64 seed) {
    const u64 i = thread_index();
    if (i >= len) return;
    keys[i] = (u32)(split_mix(seed, i) >> 32);
    values[i] = (u32)i;
}

// The sum of what the threads before this one have, among the first DIGITS.
INLINE u32 sum_before(u32 own, IN_LOCAL u32 *of_warp, IN_LOCAL in_words *exchange) {
    u32 sum = sum_through_lane(own, exchange);
    if (lane_in_warp() == WARP - 1) of_warp[warp_in_group()] = sum;
    sync_group();
    EACH(warp, DIGITS / WARP) if (warp < warp_in_group()) sum += of_warp[warp];
    sync_group();
    return sum - own;
}

#if CHAINED

// A link has a count, and a state in its top two bits. It starts as all ones.
#define THROUGH_TILE (1u << 30)
#define UNKNOWN (~0u)

// For all four passes. The totals start at -1.
KERNEL void count_digits(GLOBAL u32 *totals, GLOBAL const u32 *RESTRICT keys, u32 len, u32 unused) {
    LOCAL u32 counts[4 * DIGITS];
    for (u32 i = thread_in_group(); i < 4 * DIGITS; i += GROUP_SIZE) counts[i] = 0;
    sync_group();
    for (u64 first = (u64)group_index() * TILE + thread_in_group(); first < len; first += (u64)group_count() * TILE) {
        u32 own[ITEMS];
        EACH(i, ITEMS) own[i] = first + i * GROUP_SIZE < len ? keys[first + i * GROUP_SIZE] : 0;
        EACH(i, ITEMS) if (first + i * GROUP_SIZE < len) {
            EACH(pass, 4) atomic_add(&counts[pass * DIGITS + (own[i] >> 8 * pass & (DIGITS - 1))], 1u);
        }
    }
    sync_group();
    for (u32 i = thread_in_group(); i < 4 * DIGITS; i += GROUP_SIZE) atomic_add(&totals[i], counts[i]);
}

// A group turns one pass's totals into the places where its digits start.
KERNEL void start_digits(GLOBAL u32 *totals) {
    WARP_EXCHANGE;
    LOCAL u32 of_warp[WARPS];
    const u32 me = thread_in_group(), cell = group_index() * DIGITS + me;
    const u32 start = sum_before(me < DIGITS ? totals[cell] + 1 : 0, of_warp, exchange);
    if (me < DIGITS) totals[cell] = start;
}

#else

// For one pass: every tile's count of digit 0, then of digit 1, and so on.
KERNEL void count_digits(GLOBAL u32 *table, GLOBAL const u32 *RESTRICT keys, u32 len, u32 shift) {
    LOCAL u32 counts[DIGITS];
    const u32 me = thread_in_group(), first = group_index() * TILE + me;
    if (me < DIGITS) counts[me] = 0;
    sync_group();
    EACH(i, ITEMS) if (first + i * GROUP_SIZE < len) atomic_add(&counts[digit_of(keys[first + i * GROUP_SIZE])], 1u);
    sync_group();
    if (me < DIGITS) table[me * group_count() + group_index()] = counts[me];
}

#endif

// What lies beyond the end sorts last. A whole tile has a path of its own, since guarded loads
// cost NVIDIA's OpenCL a third of its speed.
INLINE void load(u32 *own, GLOBAL const u32 *RESTRICT from, u32 first, u32 left) {
    if (left >= TILE) {
        EACH(i, ITEMS) own[i] = from[i * WARP];
    } else {
        EACH(i, ITEMS) own[i] = first + i * WARP < left ? from[i * WARP] : ~0u;
    }
}

// If CHAINED, `links` begins with a counter, by which groups take tiles as they start.
BOUNDED_KERNEL
void scatter(GLOBAL u32 *RESTRICT keys_out, GLOBAL u32 *RESTRICT values_out,
             GLOBAL const u32 *RESTRICT keys, GLOBAL const u32 *RESTRICT values, u32 len, u32 shift,
             GLOBAL const u32 *RESTRICT counts, GLOBAL volatile u32 *links) {
    WARP_EXCHANGE;
    // First each warp's count of each digit, then the keys, then the values.
    LOCAL u32 shared[TILE];
    LOCAL u32 offsets[DIGITS], of_warp[WARPS];
    const u32 me = thread_in_group(), lane = lane_in_warp();
    IN_LOCAL u32 *own_counts = shared + warp_in_group() * DIGITS;
    EACH(i, DIGITS / WARP) own_counts[i * WARP + lane] = 0;
#if CHAINED
    LOCAL u32 ticket;
    if (me == 0) ticket = atomic_add((GLOBAL u32 *)links, 1u) + 1;
    sync_group();
    const u32 tile = ticket;
    GLOBAL volatile u32 *own_links = links + DIGITS + me;
#else
    sync_group();
    const u32 tile = group_index();
#endif
    const u32 first = warp_in_group() * WARP * ITEMS + lane, left = len - tile * TILE;
    keys += tile * TILE + first;
    values += tile * TILE + first;

    u32 own[ITEMS], places[ITEMS];
    load(own, keys, first, left);
    STEPS(i, ITEMS) {
        const u32 digit = digit_of(own[i]), alike = lanes_with_byte(digit, exchange);
        places[i] = own_counts[digit] + popcount(alike & ((1u << lane) - 1));
        sync_warp();
        if (alike >> lane == 1) own_counts[digit] = places[i] + 1;
        sync_warp();
    }
    sync_group();

    // From here on, each of the first threads speaks for a digit.
    u32 count = 0;
    if (me < DIGITS) EACH(warp, WARPS) count += shared[warp * DIGITS + me];
#if CHAINED
    if (me < DIGITS && tile > 0) own_links[tile * DIGITS] = count;
#endif
    const u32 start = sum_before(count, of_warp, exchange);
    if (me < DIGITS) {
        u32 place = start;
        EACH(warp, WARPS) {
            const u32 theirs = shared[warp * DIGITS + me];
            shared[warp * DIGITS + me] = place;
            place += theirs;
        }
    }
    sync_group();
    EACH(i, ITEMS) places[i] += own_counts[digit_of(own[i])];
    sync_group();
    EACH(i, ITEMS) shared[places[i]] = own[i];
    load(own, values, first, left);

    if (me < DIGITS) {
#if CHAINED
        u32 before = tile == 0 ? counts[shift / 8 * DIGITS + me] : 0;
        for (u32 other = tile; other > 0;) {
            const u32 link = own_links[(other - 1) * DIGITS];
            if (link == UNKNOWN) continue;
            before += link & (THROUGH_TILE - 1);
            other = link & THROUGH_TILE ? 0 : other - 1;
        }
        own_links[tile * DIGITS] = THROUGH_TILE | (before + count);
#else
        const u32 cell = me * group_count() + tile, before = cell == 0 ? 0 : counts[cell - 1];
#endif
        offsets[me] = before - start;
    }
    sync_group();

    // Digits take a quarter of the registers that their places would.
    u32 digits[(ITEMS + 3) / 4] = {0};
    EACH(i, ITEMS) {
        const u32 place = me + i * GROUP_SIZE, key = shared[place];
        digits[i / 4] |= digit_of(key) << i % 4 * 8;
        if (place < left) keys_out[offsets[digit_of(key)] + place] = key;
    }
    sync_group();
    EACH(i, ITEMS) shared[places[i]] = own[i];
    sync_group();
    EACH(i, ITEMS) {
        const u32 place = me + i * GROUP_SIZE;
        if (place < left) values_out[offsets[digits[i / 4] >> i % 4 * 8 & (DIGITS - 1)] + place] = shared[place];
    }
}
