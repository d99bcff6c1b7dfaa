// Takes the address of OPARG_KERNEL, which makes a toolkit's compiler build it and name it in a relocation.
#ifndef OPARG_TOOLKIT_ENTRY_H
#define OPARG_TOOLKIT_ENTRY_H

extern "C" {
__device__ __attribute__((used)) const void* oparg_entry = (const void*)&OPARG_KERNEL;
}

#endif
