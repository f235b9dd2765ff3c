// Under CUDA on Hopper, four subgroups multiply together as a *warpgroup*, which reads its second
// factor straight from the kernel's largest shared array. There each octet of the factor's lines
// has a `plane` of its own. The printer knows these functions by their names.
layout(constant_id = 35) const bool BY_WARPGROUPS = false;

// Adds `a` times the factor at `b_at` to the sums. A product that `is_alone` is finished when it
// returns; the others stand between begin_ and end_warpgroup_products(). `a` must be made anew in
// each turn of a loop: NVRTC 12.4 to 13.0 may give its registers to something else after a wait.
#define WARPGROUP_PRODUCT(name, A, SUMS)                                                           \
  SUMS name(const A a, const uint b_at, const uint plane, const bool along_k, const bool is_alone, \
            const SUMS sums) {                                                                     \
    return sums;                                                                                   \
  }

void publish_to_warpgroups() {} // what this thread has staged
void begin_warpgroup_products() {}
void end_warpgroup_products() {} // and waits for those that were ended before
void await_warpgroup_products() {}
