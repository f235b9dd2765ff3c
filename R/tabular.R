#' An ensemble of nets for a data frame, with no tuning
#'
#' Trains many settings of a small net on several folds at once, stops each at its best, and keeps a
#' calibrated ensemble that is chosen on the held-out rows. Linear models are among the candidates.
#' It needs the hardhat package. `set.seed()` repeats a fit. `docs/tables.md` in the source has the
#' method, and a comparison with CatBoost.
#'
#' @section Columns:
#' The data needs no preparing; all of this is learnt from the training rows:
#' * Numbers are centred on their median and scaled by their quantiles, and outliers are drawn in. A
#'   value that is missing or infinite counts as the median, and is flagged to the net if training
#'   had such values. Constant columns are ignored.
#' * Factors and text get an input for each level, `NA` included. Those with many levels are
#'   embedded, and there the levels that occur once share a vector with new ones. Otherwise a new
#'   level counts as the average, with a warning. Ordered factors count as their ranks.
#' * Dates and times also give the time of day, the day of the week and the day of the year.
#' * Rows with no outcome are dropped, with a message. A predictor that is the outcome is dropped,
#'   with a warning. So is text that differs in every row.
#'
#' Formulas, misread text and the kinds of values in new data are treated as by [ag_mlp()].
#'
#' @section Families:
#' | `family` | Outcome | Link | Metric |
#' |---|---|---|---|
#' | `"gaussian"` | One or more numeric columns | identity | RMSE; standardised if several |
#' | `"binomial"` | Two classes, 0 and 1, shares, or `cbind(yes, no)` | logit | Log loss |
#' | `"multinomial"` | A factor or text | logit | Log loss |
#' | `"poisson"` | Counts | log | Deviance |
#' | `"negative_binomial"` | Counts | log | Negative log-likelihood |
#' | `"gamma"` | Positive numbers | log | Deviance |
#' | `"quantile"` | Numbers | identity | Pinball loss |
#' | `"weibull"`, `"lognormal"`, `"loglogistic"` | `Surv()` | log | Negative log-likelihood |
#'
#' Times from `survival::Surv()` may be censored on the right, on the left or to intervals.
#'
#' A family object such as `poisson()`, `Gamma()` or `MASS::negative.binomial(2)` names its
#' family. The link is always the table's, since a net can bend any link into another; with an
#' offset, another link is an error. The fit's `decoder` has the estimated `size` of a negative
#' binomial, `shape` of a gamma, or `scale` of censored times, which is that of `survreg()`.
#'
#' @section Folds:
#' Rows are dealt to the folds at random, evenly by their outcome. With `groups`, a group stays in
#' one fold. With `time`, each of `folds` periods in the later half is judged by nets that saw only
#' earlier rows, and the nets that predict are trained on all rows. A fold holds out at most 4,096.
#'
#' The held-out rows also choose the ensemble, so its cross-validated error is a little too low,
#' most of all in small tables.
#'
#' @param formula The outcome and the predictors, as in `y ~ .`, or a recipe. In place of `formula`
#'   and `data`, `x` and `y` may be given.
#' @param data A data frame.
#' @param family A name or a family object. `NULL` goes by the outcome: classes, `"weibull"` for
#'   `Surv()`, and otherwise `"gaussian"`.
#' @param x A data frame or a matrix of predictors, with a row for each sample.
#' @param y A vector, a factor, a `Surv()` object, or a matrix or data frame of outcomes.
#' @param quantiles The levels of the family `"quantile"`, which they imply. The default is 0.1, 0.5
#'   and 0.9. Predicted quantiles never cross.
#' @param weights,groups,time,offset A value for each row: a vector, an expression in the columns of
#'   the data, or a column's name. A column of weights or groups is no predictor unless the formula
#'   names it. An offset is added on the scale of the link, as an `offset()` term is. If it is not
#'   an expression in the columns of `data`, `predict()` needs one too.
#' @param folds The number of folds. `NULL` is 10 up to 1,200 rows and 8 up to 10,000; beyond that,
#'   with `time`, or with more than 1,000 columns and levels, it is 5.
#' @param effort Trades time for accuracy: the time is about proportional to it.
#' @param device `"cpu"` or `"gpu"`. The arithmetic is in f32.
#' @param verbose Whether to show progress.
#' @return A list that holds no training rows. Among its fields, `scores` has the cross-validated
#'   metric of the ensemble, a linear model and a constant; `settings` has each candidate and its
#'   share of the ensemble; and `importance` has the metric's rise when a predictor is shuffled,
#'   unless there are more than about 700. That is one shuffle of up to some thousand held-out rows,
#'   so a small rise is uncertain.
#' @seealso [predict.ag_tabular()], [vulkgrad-tidymodels], `vignette("tables")`
#' @examplesIf requireNamespace("hardhat", quietly = TRUE)
#' fit <- ag_tabular(Ozone ~ ., airquality, folds = 4, effort = 0.1)
#' fit
#' predict(fit, head(airquality), interval = "prediction")
#'
#' fit <- ag_tabular(breaks ~ ., warpbreaks, family = poisson(), folds = 4, effort = 0.1)
#' predict(fit, warpbreaks[c(1, 54), ])
#' @export
ag_tabular <- function(
  formula,
  data,
  family = NULL,
  x,
  y,
  quantiles = NULL,
  weights = NULL,
  offset = NULL,
  groups = NULL,
  time = NULL,
  folds = NULL,
  effort = 1,
  device = ag_default_device(),
  verbose = interactive()
) {
  require_package("hardhat", "ag_tabular()")
  asked <- asked_family(family, quantiles)
  folds <- if (!is.null(folds)) check_whole(folds, "folds", 2, 100)
  effort <- check_number(effort, "effort", 0, 1000, open = "min")
  check_flag(verbose, "verbose")
  device <- device_for_table(if (!missing(device)) device)
  arguments <- c(
    if (!missing(formula)) list(formula = formula),
    if (!missing(data)) list(data = data),
    if (!missing(x)) list(x = x),
    if (!missing(y)) list(y = y)
  )
  columns <- Find(function(x) is.data.frame(x) || is.matrix(x), arguments)
  frame <- environment()
  home <- parent.frame()
  codes <- substitute(list(weights = weights, offset = offset, groups = groups, time = time))
  by_row <- map_named(as.list(codes)[-1L], function(code, name) {
    if (!is.null(code)) {
      row_argument(code, function() frame[[name]], as.data.frame(columns), home, name)
    }
  })
  table <- tabular_table(arguments, by_row)
  fields <- on_device(device, fit_table(table, asked, folds, effort, verbose))
  structure(c(list(format = tabular_format), fields), class = "ag_tabular")
}

tabular_format <- 1L

current_tabular <- function(fit) check_fit_format(fit, tabular_format)

# Runs `code` in f32 on the device, and off any tape.
on_device <- function(device, code) {
  before <- list(state$device, state$dtype)
  on.exit(set_defaults(before[[1L]], before[[2L]]))
  set_defaults(device, "f32")
  ag_no_grad(code)
}

fit_table <- function(table, asked, fold_count, effort, verbose) {
  outcome <- encoded_outcome(table$outcomes, table$offset, table$weights, asked)
  targets <- outcome$targets
  encoder <- table_encoder(table$predictors, table$traits, most_indicators = 32L)
  # Aligned shapes let different tables share most of their GPU kernels, which are slow to compile.
  encoder$width <- 4L * as.integer(ceiling(input_count(encoder) / 4))
  count <- length(targets$weight)
  fold_count <- fold_count %||% default_folds(count, encoder$width, !is.null(table$time))
  split <- table_folds(fold_count, xtfrm(table$outcomes[[1L]]), table$groups, table$time)
  starts <- do.call(cbind, lapply(split$folds, function(fold) {
    on_device("cpu", constant_for(fold$train, targets, outcome$decoder))
  }))
  problem <- list(
    inputs = placed_inputs(coded_columns(table$predictors, encoder), encoder, count),
    targets = packed_targets(targets),
    decoder = outcome$decoder,
    folds = split$folds,
    start = ag_tensor(array(starts, c(nrow(starts), 1L, ncol(starts))))
  )
  held <- on_device("cpu", held_out(problem, targets, starts))
  problem$held_weight <- sum(held$targets$weight)
  recipes <- list(
    net = net_recipe(problem, encoder, effort),
    linear = linear_recipe(problem, encoder)
  )
  if (recipes$net$shape$curves > 0L) {
    problem$ramps <- ramps_for(problem$inputs$x, recipes$net$shape$curved)
  }
  trained <- with_progress(verbose, function(report) {
    list(
      net = train_nets(problem, recipes$net, function(done) report(0.95 * done)),
      linear = train_nets(problem, recipes$linear, function(done) report(0.95 + 0.05 * done))
    )
  })
  blend <- on_device("cpu", blend_of(trained, held, !is.null(table$time)))
  ensemble <- on_device("cpu", ensemble_of(trained, blend, problem$ramps))
  decoder <- with_dispersion(held, blend$eta)
  outcomes <- held_outcomes(blend$eta, held, table, decoder)
  c(
    table[intersect(c("design", "types", "grids", "blueprint"), names(table))],
    list(
      columns = names(table$types),
      predictors = names(table$predictors),
      rows = count,
      folds = sum(lengths(lapply(split$folds, `[[`, "held")) > 0L),
      folds_by = c(intersect(c("time", "groups"), names(table)), "rows")[[1L]],
      effort = effort,
      device = state$device,
      encoder = encoder,
      decoder = decoder,
      ensemble = on_device("cpu", kept_ensemble(ensemble, split$kept, starts)),
      errors = error_summaries(outcomes, decoder),
      calibration = calibration_table(outcomes, decoder),
      importance = permutation_importance(ensemble, problem, encoder, names(table$predictors))
    ),
    training_summary(trained, recipes, blend, decoder)
  )
}

# `work` gets a function, which it calls with the share that is done.
with_progress <- function(verbose, work) {
  if (!verbose) {
    return(work(function(done) NULL))
  }
  home <- environment()
  id <- cli::cli_progress_bar(
    total = 1000L,
    format = "Training nets {cli::pb_bar} {cli::pb_percent} | {cli::pb_eta} left",
    .envir = home
  )
  work(function(done) {
    cli::cli_progress_update(set = min(999, round(1000 * done)), id = id, .envir = home)
  })
}

# The candidates' `shares`, the `slope` and `shift` of the calibration, the held-out `eta`, and the
# held-out `losses` of the ensemble, the best linear model and a constant.
blend_of <- function(trained, held, is_forecast) {
  parts <- lapply(trained, `[[`, "outputs")
  counts <- vapply(parts, function(x) dim(x)[[3L]], 0L)
  outputs <- array(unlist(parts, use.names = FALSE), c(dim(held$start), sum(counts)))
  shares <- ensemble_shares(outputs, held)
  mean <- blended(outputs, shares)
  blend <- calibration_for(mean, held, is_forecast)
  blend$shares <- split(shares, rep(factor(names(counts), names(counts)), counts))
  blend$eta <- held$start + mean * blend$slope + blend$shift
  blend$losses <- c(
    ensemble = mean_losses(blend$eta, held),
    linear = min(mean_losses(parts$linear + c(held$start), held)),
    constant = mean_losses(held$start, held)
  )
  blend
}

training_summary <- function(trained, recipes, blend, decoder) {
  family <- tabular_family(decoder)
  settings <- curves <- list()
  for (kind in names(trained)) {
    recipe <- recipes[[kind]]
    losses <- family$report(trained[[kind]]$curves, decoder)
    ids <- sum(vapply(settings, nrow, 0L)) + seq_len(ncol(losses))
    steps <- recipe$ends * steps_per_call
    best <- apply(losses, 2L, function(loss) c(which.min(loss), 1L)[[1L]])
    settings[[kind]] <- list2DF(c(
      list(setting = ids, kind = rep(kind, length(ids))),
      recipe$settings[c("rate", "decay", "dropout")],
      list(step = steps[best], loss = losses[cbind(best, seq_along(best))]),
      list(share = blend$shares[[kind]])
    ))
    curves[[kind]] <- list2DF(
      list(setting = ids[col(losses)], step = steps[row(losses)], loss = c(losses))
    )
  }
  list(
    metric = family$metric,
    scores = family$report(blend$losses, decoder),
    hidden = recipes$net$shape$hidden,
    settings = do.call(rbind, unname(settings)),
    curves = do.call(rbind, unname(curves))
  )
}
