// Reads "major minor warps sharedKiB blockRegistersKi registers shared barriers bound" lines, and
// prints NVIDIA's own block size and count of blocks for each.
#include <cstdio>
#include <cuda_occupancy.h>

int main() {
    int major, minor, warps, memory, block_registers, registers, shared, barriers, bound;
    while (scanf("%d %d %d %d %d %d %d %d %d", &major, &minor, &warps, &memory, &block_registers, &registers, &shared, &barriers, &bound) == 9) {
        cudaOccDeviceProp device;
        device.computeMajor = major;
        device.computeMinor = minor;
        device.maxThreadsPerBlock = 1024;
        device.maxThreadsPerMultiprocessor = warps * 32;
        device.regsPerBlock = block_registers << 10;
        device.regsPerMultiprocessor = 64 << 10;
        device.warpSize = 32;
        device.sharedMemPerBlock = 48 << 10;
        device.sharedMemPerMultiprocessor = memory << 10;
        device.numSms = 1;
        device.reservedSharedMemPerBlock = major >= 8 ? 1024 : 0;
        device.sharedMemPerBlockOptin = device.sharedMemPerMultiprocessor - device.reservedSharedMemPerBlock;
        cudaOccFuncAttributes kernel;
        kernel.maxThreadsPerBlock = 1024;
        kernel.numRegs = registers;
        kernel.sharedSizeBytes = shared;
        kernel.numBlockBarriers = barriers;
        cudaOccDeviceState state;
        cudaOccResult result;
        int grid, size = bound;
        if (!bound && cudaOccMaxPotentialOccupancyBlockSize(&grid, &size, &device, &kernel, &state, (size_t)0)) return 1;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, size, 0)) return 1;
        printf("%d %d\n", size, result.activeBlocksPerMultiprocessor);
    }
}
