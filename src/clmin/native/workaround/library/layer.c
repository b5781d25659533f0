/* What a loader calls when OPENCL_LAYERS names the library. */
#include "library.h"

enum { LAYER_API_VERSION = 0x4240, LAYER_NAME, API_VERSION_1 = 100 };

EXPORT int32_t clGetLayerInfo(uint32_t query, size_t room, void *answer, size_t *size_ret)
{
    static const uint32_t version = API_VERSION_1;
    static const char name[] = "clmin workaround";
    size_t size = query == LAYER_NAME ? sizeof name : sizeof version;
    if ((query != LAYER_NAME && query != LAYER_API_VERSION) || (answer && room < size))
        return CL_INVALID_VALUE;
    if (answer) memcpy(answer, query == LAYER_NAME ? (const void *)name : &version, size);
    if (size_ret) *size_ret = size;
    return CL_SUCCESS;
}

EXPORT int32_t clInitLayer(uint32_t count, void *const *next, uint32_t *count_ret, void ***table_ret)
{
    if (!next || !count_ret || !table_ret) return CL_INVALID_VALUE;
    void **table = memcpy(allocate(count * sizeof *next), next, count * sizeof *next);
    /* A library that is preloaded too has had its first call by now, and must not get each call twice. */
    bool is_preloaded = callback_depth;
    for (unsigned function = 0; !is_preloaded && function < FUNCTION_COUNT; function++) {
        uint32_t place = (uint32_t)FACTS[function].dispatch_place;
        if (place < count && next[place])
            table[place] = stand_in(function, (struct target){core_functions[function] = next[place], 0});
    }
    *count_ret = count;
    *table_ret = table;
    return CL_SUCCESS;
}

/* Newer loaders look for this one alone. */
EXPORT int32_t clInitLayerWithProperties(uint32_t count, void *const *next, uint32_t *count_ret,
                                         void ***table_ret, const uint64_t *properties)
{
    (void)properties;
    return clInitLayer(count, next, count_ret, table_ret);
}

EXPORT int32_t clDeinitLayer(void) { return CL_SUCCESS; }
