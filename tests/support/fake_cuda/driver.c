// Stubs for the two device queries that torch's autograd makes.
int device_count;

// c10::cuda::device_count(), by its mangled name. Loaded before torch, this definition takes precedence.
signed char _ZN3c104cuda12device_countEv(void) { return (signed char)device_count; }

int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  *active = 1;
  return 0;
}
