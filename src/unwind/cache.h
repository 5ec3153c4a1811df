/* The rule cache: a fixed hash table from a pc to its rule. It takes no lock. An entry's key includes a hash of its
 * rule, so one that two writers tore, or that a signal handler changed under a reader, matches no pc.
 *
 * A tag, a 64-bit hash, says in which state of an address space a rule holds. Changing the tag retires its rules. */
#pragma once

#include <stdatomic.h>

#include "base/table.h"
#include "unwind/tables/rule.h"

enum {
	USP_CACHE_SLOTS = 16384,
	USP_CACHE_NEAR_PROBES = 4, // Of all the probes, those that start at a pc's home.
	USP_CACHE_PROBES = 8,
};

struct usp_cache_entry {
	_Alignas(8) _Atomic uint64_t key, rule;
	/** A hint: where the entry of this frame's caller last was, in bytes from the first. Stacks repeat, so a walk
	 * can fetch the next rule without waiting for the return address, which it needs only to confirm it. */
	_Atomic uint32_t caller_offset;
	_Atomic uint32_t caller_pc; // Its low half, so that a wrong hint costs no access to memory. 0 is no hint.
};

/** All zero is empty. */
struct usp_rule_cache {
	struct usp_cache_entry entries[USP_CACHE_SLOTS + USP_CACHE_PROBES];
	/** A hint for stacks that do not repeat: the frame size, in words, of a rule whose home is this slot. It is
	 * small enough for the processor's first cache, where the entries are not. */
	_Atomic uint8_t frame_words[USP_CACHE_SLOTS];
};

#define USP_RELAXED(object) atomic_load_explicit(object, memory_order_relaxed)

static inline uint64_t usp_cache_tag(uint64_t space, uint64_t state)
{
	return usp_hash_u64(usp_hash_u64(~space) + state);
}

static inline uint64_t usp_cache_key(uint64_t pc, uint64_t tag, uint64_t rule_bits)
{
	return (pc ^ tag) + rule_bits * 0x7feb352d;
}

/** Neighbouring code gets neighbouring entries, so that few pages are touched. */
static inline size_t usp_cache_home(uint64_t pc, uint64_t tag)
{
	return (pc >> 5 ^ pc >> 19 ^ tag) % USP_CACHE_SLOTS;
}

/** The places that a pc's entry may have. A run of small functions has more calls than there are slots near their
 *  homes, so the later places are scattered. */
static inline struct usp_cache_entry *usp_cache_probe(struct usp_rule_cache *cache, uint64_t pc, uint64_t tag,
						      size_t probe)
{
	if (probe < USP_CACHE_NEAR_PROBES)
		return &cache->entries[usp_cache_home(pc, tag) + probe];
	return &cache->entries[((pc ^ tag) * UINT64_C(0x9e3779b97f4a7c15) >> 40) % USP_CACHE_SLOTS + probe];
}

/** Sets `rule_bits` either way. */
static inline bool usp_cache_entry_matches(struct usp_cache_entry *entry, uint64_t pc, uint64_t tag,
					   uint64_t *rule_bits)
{
	*rule_bits = USP_RELAXED(&entry->rule);
	return USP_RELAXED(&entry->key) == usp_cache_key(pc, tag, *rule_bits);
}

static inline struct usp_cache_entry *usp_cache_find(struct usp_rule_cache *cache, uint64_t pc, uint64_t tag,
						     uint64_t *rule_bits)
{
	struct usp_cache_entry *entry = &cache->entries[usp_cache_home(pc, tag)];
	if (USP_LIKELY(usp_cache_entry_matches(entry, pc, tag, rule_bits)))
		return entry;
	for (size_t probe = 1; probe < USP_CACHE_NEAR_PROBES; probe++)
		if (usp_cache_entry_matches(++entry, pc, tag, rule_bits))
			return entry;
	if (!USP_RELAXED(&entry->key)) // Places fill in order, so a first walk touches no page for the scattered ones.
		return NULL;
	entry = usp_cache_probe(cache, pc, tag, USP_CACHE_NEAR_PROBES);
	for (size_t probe = USP_CACHE_NEAR_PROBES; probe < USP_CACHE_PROBES; probe++, entry++)
		if (usp_cache_entry_matches(entry, pc, tag, rule_bits))
			return entry;
	return NULL;
}

static inline void usp_cache_add(struct usp_rule_cache *cache, uint64_t pc, uint64_t tag, struct usp_rule rule)
{
	uint64_t key = usp_cache_key(pc, tag, usp_rule_bits(rule));
	size_t probe = 0;
	while (probe < USP_CACHE_PROBES && USP_RELAXED(&usp_cache_probe(cache, pc, tag, probe)->key))
		probe++;
	if (probe == USP_CACHE_PROBES) {
		// The victim depends on the present entries, so that two pcs do not keep evicting each other.
		uint64_t mixed = key;
		while (probe--)
			mixed = (mixed ^ USP_RELAXED(&usp_cache_probe(cache, pc, tag, probe)->key)) *
				UINT64_C(0xd6e8feb86659fd93);
		probe = (mixed >> 32) % USP_CACHE_PROBES;
	}
	struct usp_cache_entry *entry = usp_cache_probe(cache, pc, tag, probe);
	atomic_store_explicit(&entry->rule, usp_rule_bits(rule), memory_order_relaxed);
	atomic_store_explicit(&entry->key, key, memory_order_relaxed);
	atomic_store_explicit(&entry->caller_pc, 0, memory_order_relaxed);
}
