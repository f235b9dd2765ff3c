fake_gpu <- function(name, type = "discrete", unusable = NULL, memory = 1) {
  list(name = name, type = type, memory = memory, unusable = unusable)
}

# The functions that choose, on a machine whose drivers answer so. Devices named "Busy" do not open.
on_machine <- function(vulkan = "no Vulkan", cuda = "no CUDA", opencl = "no OpenCL") {
  answers <- list(vulkan = vulkan, cuda = cuda, opencl = opencl)
  machine <- new.env(parent = asNamespace("vulkgrad"))
  for (name in c(
    "ask_driver", "gpus_of", "gpus_under", "index_of_gpu", "gpu_in_use", "name_gpus", "open_gpu",
    "is_satisfied", "gpus_matching", "refuse_second_gpu", "start_gpu", "start_first_gpu",
    "why_no_gpu", "hardware_gpus"
  )) {
    machine[[name]] <- `environment<-`(get(name), machine)
  }
  machine$.Call <- function(entry, backend, place, ...) {
    if (entry$name == "list_gpus") {
      machine$asked <- union(machine$asked, backend)
      answers[[backend]]
    } else if (entry$name == "gpu_in_use") {
      machine$open
    } else if (entry$name == "open_gpu" && answers[[backend]][[place]]$name == "Busy") {
      "it did not open"
    } else if (entry$name == "open_gpu") {
      machine$open <- list(backend = backend, place = place)
      NULL
    }
  }
  machine
}

# The index of the device that opens, or why none does.
chosen_on <- function(machine, ...) {
  force(machine)
  machine$open_gpu(...) %||% machine$index_of_gpu(machine$gpu_in_use())
}

llvmpipe <- fake_gpu("llvmpipe", "software")
pocl <- fake_gpu("cpu (PoCL)", "software")
card <- fake_gpu("Big (X)")
workstation <- function() {
  on_machine(
    list(llvmpipe, fake_gpu("Iris", "integrated"), fake_gpu("Old", unusable = "too old"), card),
    list(card, fake_gpu("Bigger", memory = 2)),
    list(pocl, card)
  )
}
withr::local_envvar(VULKGRAD_GPU = "", VULKGRAD_BACKEND = "")

test_that("the first driver with a real GPU is used, and later ones are not loaded", {
  machine <- workstation()
  expect_identical(chosen_on(machine), 4L)
  expect_identical(machine$asked, "vulkan")
  expect_identical(chosen_on(on_machine(list(llvmpipe), list(card), list(card))), 2L)
  expect_identical(chosen_on(on_machine(opencl = list(pocl, card))), 2L)
  machine <- workstation()
  machine$open_gpu(backend = "cuda")
  expect_identical(machine$open, list(backend = "cuda", place = 2L))
  expect_identical(machine$asked, "cuda")
})

test_that("a GPU that is unusable, or does not open, gives way to the next", {
  no_compiler <- fake_gpu("Big", unusable = "NVRTC was not found")
  expect_identical(chosen_on(on_machine(list(fake_gpu("Busy")), list(no_compiler), list(card))), 3L)
  reason <- chosen_on(on_machine(list(fake_gpu("Busy")), list(no_compiler), list(pocl)))
  expect_match(reason, "Vulkan: Busy is unusable: it did not open")
  expect_match(reason, "CUDA: Big is unusable: NVRTC was not found")
  expect_match(reason, "OpenCL: its only devices are software ones: 3 (cpu (PoCL)", fixed = TRUE)
  expect_match(chosen_on(on_machine(), 1), "no Vulkan.*no CUDA.*no OpenCL")
})

test_that("arguments and variables choose a device, and arguments come first", {
  expect_identical(chosen_on(workstation(), "big (x"), 4L)
  expect_identical(chosen_on(workstation(), "big (x", "opencl"), 8L)
  expect_identical(chosen_on(workstation(), 5), 5L)
  expect_match(chosen_on(workstation(), 3), "too old")
  expect_refusal(chosen_on(workstation(), 9), "index", "2 \\(Iris, vulkan\\).*8 \\(Big")
  expect_refusal(chosen_on(workstation(), 1, "cuda"), "index", "devices are 5 ")
  withr::local_envvar(VULKGRAD_BACKEND = " OpenCL")
  expect_identical(chosen_on(workstation()), 8L)
  expect_identical(chosen_on(workstation(), backend = "cuda"), 6L)
  expect_identical(chosen_on(workstation(), 2), 2L)
  expect_match(chosen_on(on_machine(list(card))), "that VULKGRAD_BACKEND allows")
  withr::local_envvar(VULKGRAD_BACKEND = "metal")
  expect_match(chosen_on(workstation()), 'VULKGRAD_BACKEND is "metal"')
  withr::local_envvar(VULKGRAD_BACKEND = "", VULKGRAD_GPU = "pocl")
  expect_identical(chosen_on(workstation()), 7L)
  withr::local_envvar(VULKGRAD_GPU = "1")
  expect_identical(chosen_on(workstation()), 1L)
  withr::local_envvar(VULKGRAD_GPU = "absent")
  expect_match(chosen_on(workstation()), 'VULKGRAD_GPU is "absent"')
  expect_refusal(ag_device("gpu", backend = "metal"), "value", '"vulkan", "cuda", "opencl"')
  expect_refusal(ag_device("cuda"), "value", 'backend = "cuda"')
})

test_that("a process keeps the GPU that it opened", {
  machine <- workstation()
  expect_identical(chosen_on(machine, 5), 5L)
  expect_identical(chosen_on(machine), 5L)
  expect_identical(chosen_on(machine, "big"), 5L)
  expect_identical(chosen_on(machine, backend = "cuda"), 5L)
  expect_refusal(chosen_on(machine, backend = "vulkan"), "device", "already uses GPU 5 ")
  expect_refusal(chosen_on(machine, 6), "device", "Restart R")
  machine <- on_machine(list(card))
  expect_identical(chosen_on(machine), 1L)
  expect_refusal(chosen_on(machine, backend = "cuda"), "device", "Restart R")
})

test_that("a GPU that several drivers see counts once", {
  expect_identical(workstation()$hardware_gpus(), c(2L, 4L))
  expect_identical(on_machine(list(llvmpipe), list(card, card), list(card))$hardware_gpus(), 2:3)
  expect_identical(on_machine(list(llvmpipe))$hardware_gpus(), integer())
})
