extern "C" int five() { return FROM_HOST_FLAG + 0 * cudaGetLastError(); }
