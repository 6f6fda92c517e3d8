// embed SCRIPT [LIBRARY]: embeds Python, with the function sys.allocate, and makes a GPU call before and after.
// LIBRARY is opened with RTLD_LOCAL after the first call, and closed before the last.

#define CL_TARGET_OPENCL_VERSION 120
#include <Python.h>

#include <CL/cl.h>
#include <dlfcn.h>

#define PYTHON(function) ((__typeof__(function) *)dlsym(library, #function))

static void *library = RTLD_DEFAULT;
static cl_context context;

// Is exported, unlike the interpreter's static functions, and is the user's all the same.
PyObject *allocate(PyObject *self, PyObject *size) {
    (void)self;
    clCreateBuffer(context, CL_MEM_READ_WRITE, PYTHON(PyLong_AsSize_t)(size), NULL, NULL);
    PYTHON(Py_IncRef)(size);
    return size;
}

__attribute__((noinline)) static int run_script(const char *script) {
    static PyMethodDef method = {"allocate", allocate, METH_O, NULL};
    PYTHON(Py_Initialize)();
    PYTHON(PySys_SetObject)("allocate", PYTHON(PyCFunction_NewEx)(&method, NULL, NULL));
    int status = PYTHON(PyRun_SimpleStringFlags)(script, NULL);
    PYTHON(Py_Finalize)();
    return status;
}

int main(int count, char **arguments) {
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    clCreateBuffer(context, CL_MEM_READ_WRITE, 2, NULL, NULL);
    if (count > 2) library = dlopen(arguments[2], RTLD_NOW | RTLD_LOCAL);
    int status = run_script(arguments[1]);
    if (count > 2) dlclose(library);
    clCreateBuffer(context, CL_MEM_READ_WRITE, 4, NULL, NULL);
    return status;
}
