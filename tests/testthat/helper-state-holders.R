# R's ways of holding a number. Each makes a `get()` and a `set(value)` for one that starts as `k`.
state_holders <- function(cleanup = parent.frame()) {
  made <- 0
  new_name <- function() sprintf("vulkgrad_test_%d", made <<- made + 1)
  in_workspace <- function() {
    name <- new_name()
    withr::defer(rm(list = intersect(name, names(globalenv())), envir = globalenv()), cleanup)
    name
  }
  classes <- new.env(parent = globalenv())
  classes$.packageName <- ".GlobalEnv"
  reference <- methods::setRefClass(
    "TestSettings",
    fields = list(typed = "numeric", any = "ANY"),
    methods = list(read = function() any),
    where = classes
  )
  boxed <- methods::setClass("TestBox", list(store = "environment", k = "numeric"), where = classes)
  pair <- function(get, set) list(get = get, set = set)

  holders <- list(
    argument = function(k) pair(function() k, function(value) k <<- value),
    default = function(start, k = start) pair(function() k, function(value) k <<- value),
    local = function(k) {
      kept <- k
      pair(function() kept, function(value) kept <<- value)
    },
    dotted = function(k) {
      .kept <- k
      pair(function() .kept, function(value) .kept <<- value)
    },
    locked = function(k) {
      home <- environment()
      lockBinding("k", home)
      pair(function() k, function(value) {
        unlockBinding("k", home)
        k <<- value
        lockBinding("k", home)
      })
    },
    nested_list = function(k) {
      all <- list(inner = list(k = k))
      pair(function() all$inner$k, function(value) all$inner$k <<- value)
    },
    attribute = function(k) {
      tagged <- structure(1:2, k = k)
      pair(function() attr(tagged, "k"), function(value) attr(tagged, "k") <<- value)
    },
    environment = function(k) {
      box <- list2env(list(k = k))
      pair(function() box$k, function(value) box$k <- value)
    },
    absent_key = function(k) {
      box <- new.env()
      key <- paste0("ke", "y")
      pair(
        function() if (is.null(box[[key]])) k else box[[key]],
        function(value) if (value == k) rm(list = names(box), envir = box) else box$key <- value
      )
    },
    whole_environment = function(k) {
      box <- list2env(list(first = k))
      pair(function() sum(unlist(as.list(box))), function(value) {
        box[[paste0("part", length(box))]] <- value - sum(unlist(as.list(box)))
      })
    },
    environment_in_attribute = function(k) {
      tagged <- structure(list(), home = list2env(list(k = k)))
      pair(function() attr(tagged, "home")$k, function(value) attr(tagged, "home")$k <- value)
    },
    dots = function(k) {
      from_dots <- function(...) pair(function() ..1$k, function(value) assign("k", value, ..1))
      from_dots(list2env(list(k = k)))
    },
    computed_name = function(k) {
      k_1 <- k # nolint: object_usage_linter. It is read by a computed name.
      pair(function() get(paste0("k_", 1)), function(value) k_1 <<- value)
    },
    helper_by_name = function(k) {
      helper <- function() k # nolint: object_usage_linter. It is called by its name.
      pair(function() do.call("helper", list()), function(value) {
        force(value)
        helper <<- function() value
      })
    },
    formula = function(k) {
      home <- list2env(list(weight = k))
      model <- local(~weight, home)
      pair(function() eval(model[[2]], environment(model)), function(value) home$weight <- value)
    },
    hidden_later = function(k) {
      outer <- k
      inner <- new.env()
      pair(local(function() outer, inner), function(value) inner$outer <- value)
    },
    active_binding = function(k) {
      box <- new.env()
      makeActiveBinding("k", function(value) if (missing(value)) k else k <<- value, box)
      pair(function() box$k, function(value) box$k <- value)
    },
    workspace = function(k) {
      name <- in_workspace()
      assign(name, k, globalenv())
      pair(as.function(list(as.name(name)), globalenv()), function(value) {
        assign(name, value, globalenv())
      })
    },
    option = function(k) {
      name <- new_name()
      withr::local_options(stats::setNames(list(k), name), .local_envir = cleanup)
      pair(function() getOption(name), function(value) options(stats::setNames(list(value), name)))
    },
    environment_variable = function(k) {
      name <- new_name()
      withr::local_envvar(stats::setNames(k, name), .local_envir = cleanup)
      pair(function() as.numeric(Sys.getenv(name)), function(value) {
        do.call(Sys.setenv, stats::setNames(list(value), name))
      })
    },
    s3_method = function(k) {
      level_of <- function(x) UseMethod("level_of")
      level_of.dial <- function(x) k # nolint: object_usage_linter. Dispatch finds it.
      pair(function() level_of(structure(1, class = "dial")), function(value) k <<- value)
    },
    s4_slot = function(k) {
      box <- boxed(k = k)
      pair(function() box@k, function(value) box@k <<- value)
    },
    s4_environment = function(k) {
      box <- boxed(store = list2env(list(k = k)))
      pair(function() box@store$k, function(value) assign("k", value, box@store))
    },
    typed_reference_field = function(k) {
      settings <- reference(typed = k)
      pair(function() settings$typed, function(value) settings$typed <- value)
    },
    reference_method = function(k) {
      settings <- reference(any = k)
      pair(function() settings$read(), function(value) settings$any <- value)
    },
    hash_table = function(k) {
      table <- utils::hashtab()
      table[["k"]] <- k
      pair(function() table[["k"]], function(value) table[["k"]] <- value)
    },
    module_field = function(k) {
      module <- ag_module(function(self, x) x, k = k)
      pair(function() module$k, function(value) module$k <- value)
    },
    optimizer_rate = function(k) {
      optimizer <- optimizer_sgd(list(ag_param(1)), k)
      pair(function() optimizer$lr, function(value) optimizer$lr <- value)
    },
    optimizer_rate_by_name = function(k) {
      optimizer <- optimizer_sgd(list(ag_param(1)), k)
      pair(function() get("lr", optimizer), function(value) assign("lr", value, optimizer))
    },
    new_enclosure = function(k) {
      inner <- new.env(parent = list2env(list(outer = k)))
      pair(local(function() outer, inner), function(value) {
        parent.env(inner) <- list2env(list(outer = value))
      })
    },
    tensor_field = function(k) {
      tensor <- ag_tensor(0)
      tensor$k <- k
      pair(function() tensor$k, function(value) tensor$k <- value)
    },
    tensor_attribute = function(k) {
      tensor <- structure(ag_tensor(0), k = k)
      pair(function() attr(tensor, "k"), function(value) attr(tensor, "k") <- value)
    }
  )
  if (requireNamespace("R6", quietly = TRUE)) {
    holders$r6_private <- function(k) {
      private <- NULL # R6 gives each method its own.
      dial <- R6::R6Class(
        private = list(k = NULL),
        public = list(read = function() private$k, write = function(value) private$k <- value)
      )$new()
      dial$write(k)
      pair(function() dial$read(), function(value) dial$write(value))
    }
  }
  holders
}
