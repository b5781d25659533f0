/* A vendor's library with very few functions, which gives each out as an extension too. */
#include <string.h>

static int objects[64], made;

static int one_object(void *object, void **list, unsigned *count)
{
    if (list) *list = object;
    if (count) *count = 1;
    return 0;
}

static int succeed(void) { return 0; }
static void *make(void) { return &objects[2 + made++]; }

int clGetPlatformIDs(unsigned room, void **list, unsigned *count) { return one_object(&objects[0], list, count); }
void *clCreateContext(void) { return make(); }
int clFinish(void) { return 0; }
int clGetPlatformInfo(void) { return 0; }
int clGetDeviceInfo(void) { return 0; }

int clGetDeviceIDs(void *platform, unsigned long long type, unsigned room, void **list, unsigned *count)
{
    return one_object(&objects[1], list, count);
}

/* As on a Pixel. */
void *loadOpenCLPointer(const char *name)
{
    return strcmp(name, "clGetPlatformIDs") ? 0 : (void *)clGetPlatformIDs;
}

void *clGetExtensionFunctionAddressForPlatform(void *platform, const char *name)
{
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return (void *)clGetPlatformIDs;
    return strncmp(name, "clCreate", 8) ? (void *)succeed : (void *)make;
}
