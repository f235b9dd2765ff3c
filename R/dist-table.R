# The twins of stats' distribution functions and of base R's special functions. Each has the
# arguments of its original, which it calls if it gets no tensor. Operands broadcast.

distribution_twin <- function(name) {
  force(name)
  twin <- function() apply_distribution(name, environment())
  formals(twin) <- formals(plain_distribution(name))
  twin
}

plain_distribution <- function(name) get(name, asNamespace("stats"))

density_names <- paste0("d", c(
  "norm", "lnorm", "exp", "gamma", "beta", "chisq", "t", "f", "cauchy", "logis", "weibull", "unif",
  "pois", "binom", "nbinom", "geom", "hyper", "multinom"
))

tensor_distributions <- sapply(
  c(
    density_names,
    paste0("p", c("norm", "lnorm", "logis", "exp", "weibull", "cauchy", "unif", "geom")),
    paste0("p", c("gamma", "chisq", "pois", "beta", "t", "f", "binom", "nbinom")),
    paste0("q", c("norm", "logis", "exp", "weibull", "lnorm", "cauchy", "unif")),
    c("beta", "lbeta", "choose", "lchoose", "factorial", "lfactorial", "psigamma", "atan2")
  ),
  distribution_twin,
  simplify = FALSE
)

apply_distribution <- function(name, frame) {
  is_given <- function(argument) !eval(call("missing", as.name(argument)), frame)
  given <- mget(Filter(is_given, names(formals(tensor_distributions[[name]]))), frame)
  if (!any(vapply(given, is.environment, NA))) {
    return(do.call(plain_distribution(name), given))
  }
  is_flag <- names(given) %in% c("log", "lower.tail", "log.p")
  flags <- Map(as_flag, given[is_flag], names(given)[is_flag])
  with_common_dtype(distribution_operands(name, given[!is_flag]), function(...) {
    if (!name %in% density_names) {
      return(do.call(paste0("tensor_", name), c(list(...), flags)))
    }
    from_log(do.call(paste0("log_", name), list(...)), flags[["log"]] %||% FALSE)
  })
}

# Stats takes `log = 1` too.
as_flag <- function(x, name) check_flag(if (is_plain_number(x)) x != 0 else x, name)

distribution_operands <- function(name, operands) {
  ncp <- operands[["ncp"]]
  if (!is.null(ncp) && !(is_plain_number(ncp) && isTRUE(ncp == 0))) {
    abort("value", "`%s()` cannot be differentiated with `ncp`.", name)
  }
  operands[["ncp"]] <- NULL
  if (name != "dmultinom") {
    return(operands)
  }
  if (length(operands[["x"]]) != length(operands[["prob"]])) {
    abort("shape", "`x` and `prob` must have the same length.")
  }
  lapply(Filter(Negate(is.null), operands), as_column)
}
