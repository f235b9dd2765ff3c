// Every .Call entry point, with its number of arguments. R knows each as C_<name>.
#ifndef VG_R_ENTRY_POINTS_H
#define VG_R_ENTRY_POINTS_H

#include <Rinternals.h>

// clang-format off
#define R_ENTRY_POINTS(X) \
  /* host.c */ \
  X(set_namespace, 1) \
  /* observer.c */ \
  X(observe, 1) \
  /* call_device.c */ \
  X(set_defaults, 3) X(gpu_obstacle, 0) X(list_gpus, 1) X(open_gpu, 3) X(gpu_in_use, 0) \
  X(gpu_backends, 0) \
  X(describe_device, 1) X(synchronize, 0) X(memory_stats, 1) \
  X(perf_stats, 2) X(empty_cache, 0) X(threads, 1) X(available_cores, 0) X(choose_kernels, 1) \
  X(seconds, 0) \
  /* object.c */ \
  X(set_methods, 1) X(member, 2) X(method, 2) X(visible_method, 2) X(stored, 2) \
  /* walk.c, binding.c, traps.c */ \
  X(references_in, 1) X(leads_in, 1) X(parts_of_code, 1) X(settled_values, 1) X(survey, 2) \
  X(set_traps, 3) X(spring_trap, 2) X(lift_traps, 1) \
  /* call_protobuf.c */ \
  X(read_protobuf, 2) \
  /* call_shuffle.c */ \
  X(shuffle, 1) \
  /* call_testing.c */ \
  X(inject_fault, 2) X(validation_messages, 0) X(cached_pipeline_bytes, 1) X(waits_for, 3) \
  X(print_spirv, 3) \
  /* call_tensor.c */ \
  X(convert, 4) X(read, 1) X(dim, 2) X(placement, 1) X(id_of, 1) X(requires_grad, 1) \
  X(set_requires_grad, 2) X(is_empty, 1) X(assign, 2) X(empty, 0) X(fill, 4) X(uniform, 4) \
  X(release, 1) X(set_field, 3) X(identical, 2) X(is_fed, 1) X(upload_samples, 4) \
  /* call_tape.c, gradient.c */ \
  X(new_tape, 0) X(record, 5) X(is_recorded, 1) X(start_walk, 2) X(propagate, 4) \
  X(finish_walk, 4) X(gradients_in, 2) \
  /* call_grad.c, tape_sharing.c */ \
  X(tape_of, 1) X(start_grad, 4) X(relink, 2) X(link, 2) X(sum_to, 4) X(assemble, 4) \
  X(share_tape, 1) \
  /* call_math.c */ \
  X(map, 2) X(map_gradient, 3) X(matmul, 5) X(reduce, 5) X(argmax, 3) X(softmax, 3) \
  X(cross_entropy, 4) X(apply, 2) \
  /* call_primitive.c */ \
  X(primitive, 4) \
  /* call_network.c */ \
  X(convolve, 5) X(convolution_slope, 5) X(pool, 3) X(spread, 4) X(layer_norm, 2) \
  X(layer_norm_slope, 1) X(attention, 4) X(is_additive_mask, 1) \
  /* call_shape.c */ \
  X(reshape, 2) X(permute, 2) X(rearrange, 3) X(slice, 4) X(view_samples, 4) X(pad, 4) \
  X(concatenate, 2) X(checked_ids, 5) X(reshape_operand, 2) X(expand, 2) X(gather, 4) \
  X(element_positions, 2) X(last_position, 2) \
  /* call_kernel.c, call_stochastic.c, call_profile.c */ \
  X(launch, 4) X(stream_product, 5) X(start_profile, 1) X(stop_profile, 0) X(profile_rows, 0) \
  /* call_optimizer.c, call_settings.c */ \
  X(update, 5) X(norm, 2) X(step_settings, 2) X(count_step, 2) X(begin_step, 2) \
  /* gradient_history.c, tape_notes.c */ \
  X(adopt_gradients, 1) X(note_edit, 3) X(review_step, 3) X(carries_gradient, 2) \
  X(tape_counts, 1) X(tape_notes, 1) X(leave_tape, 2) \
  /* recorder.c, guards.c, call_replay.c */ \
  X(start_recording, 0) X(stop_recording, 0) X(pause_recording, 0) X(resume_recording, 1) \
  X(record_input, 1) X(record_host_call, 2) \
  X(record_result, 1) X(abandon_recording, 0) X(origin_of, 1) X(settle_arguments, 0) \
  X(finish_recording, 0) X(optimize_plan, 3) X(schedule_audit, 3) X(describe_plan, 1) \
  X(free_plan, 1) X(first_failure, 1) X(names_beyond, 2) X(is_same_object, 2) X(replay, 4) \
  X(variable_watches, 2) X(record_guard, 1) \
  /* call_engine.c, call_objective.c */ \
  X(serve_again, 2) X(join_doubles, 1) \
  X(replay_objective, 3) X(set_objective, 2) X(replay_guarded, 2) X(has_effects, 1) \
  X(delay_audit, 2)
// clang-format on

#define R_ARGUMENTS_0 void
#define R_ARGUMENTS_1 SEXP
#define R_ARGUMENTS_2 SEXP, SEXP
#define R_ARGUMENTS_3 SEXP, SEXP, SEXP
#define R_ARGUMENTS_4 SEXP, SEXP, SEXP, SEXP
#define R_ARGUMENTS_5 SEXP, SEXP, SEXP, SEXP, SEXP

#define X(name, count) SEXP call_##name(R_ARGUMENTS_##count);
R_ENTRY_POINTS(X)
#undef X

#endif
