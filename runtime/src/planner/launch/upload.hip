// Writes the words that it is given as a parameter to memory.
template <int Capacity>
__global__ void upload(oparg::Array<unsigned long long, Capacity> given, unsigned long long* to) {
    for (int index : oparg::indices(given.size)) to[index] = given[index];
}
