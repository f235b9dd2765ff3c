# What R's model fitting does in compiled code, written in plain R and lifted like any other.

model_versions <- function() {
  twins <- list(
    qr.coef = plain_qr_coef,
    qr.fitted = plain_qr_fitted,
    qr.resid = function(qr, y) y - qr.fitted(qr, y),
    lm.fit = plain_lm_fit,
    approx = plain_approx
  )
  lapply(twins, function(twin) function(...) lifted_copy(twin, package_callee)(...))
}

# By the names of stats' routines. Like them, these keep a probability away from 0 and 1.
family_routines <- list(
  logit_link = function(mu) stats::qlogis(mu),
  logit_linkinv = function(eta) {
    least <- .Machine$double.eps
    ifelse(eta < -30, least, ifelse(eta > 30, 1 - least, stats::plogis(eta)))
  },
  logit_mu_eta = function(eta) ifelse(abs(eta) > 30, .Machine$double.eps, stats::dlogis(eta)),
  binomial_dev_resids = function(y, mu, wt) {
    term <- function(y, mu) ifelse(y == 0, 0, y * log(y / mu))
    2 * wt * (term(y, mu) + term(1 - y, 1 - mu))
  }
)

plain_qr_fitted <- function(qr, y, k = qr$rank) {
  basis <- qr.Q(qr)[, seq_len(k), drop = FALSE]
  y[] <- basis %*% crossprod(basis, y)
  y
}

plain_qr_coef <- function(qr, y) {
  used <- seq_len(qr$rank)
  labels <- names(qr.coef(qr, numeric(NROW(y))))
  out <- matrix(NA_real_, ncol(qr$qr), NCOL(y))
  if (!is.null(c(labels, colnames(y)))) dimnames(out) <- list(labels, colnames(y))
  rotated <- crossprod(qr.Q(qr)[, used, drop = FALSE], y)
  out[qr$pivot[used], ] <- backsolve(qr.R(qr)[used, used, drop = FALSE], rotated)
  if (is.matrix(y)) out else out[, 1L]
}

plain_lm_fit <- function(x, y, offset = NULL, ...) {
  fit <- stats::lm.fit(x, numeric(NROW(y)), ...)
  if (NCOL(y) == 1L) y <- drop(y)
  response <- if (is.null(offset)) y else y - offset
  coefficients <- qr.coef(fit$qr, response)
  if (is.matrix(y)) {
    rownames(coefficients) <- names(fit$coefficients)
  } else {
    names(coefficients) <- names(fit$coefficients)
  }
  fit$coefficients <- coefficients
  fit$residuals <- qr.resid(fit$qr, response)
  fit$fitted.values <- y - fit$residuals
  fit$effects <- NULL
  fit
}

plain_approx <- function(x, y = NULL, xout, method = "linear", n = 50, yleft, yright, rule = 1,
                         f = 0, ...) {
  if (is.null(y)) {
    y <- x
    x <- seq_along(y)
  }
  if (length(x) != length(y) || length(x) < 2L || anyNA(c(x, y)) || any(duplicated(x))) {
    stop("it needs two or more points, with no tie in `x` and nothing missing.")
  }
  y <- as.double(y)[order(x)]
  x <- as.double(x)[order(x)]
  last <- length(x)
  if (missing(xout)) xout <- seq(x[1L], x[last], length.out = n)
  if (missing(yleft)) yleft <- if (rule[1L] == 1) NA else y[1L]
  if (missing(yright)) yright <- if (rule[length(rule)] == 1) NA else y[last]
  at <- as.double(xout)
  i <- findInterval(at, x, all.inside = TRUE)
  share <- (at - x[i]) / (x[i + 1L] - x[i])
  if (match.arg(method, c("linear", "constant")) == "constant") {
    share <- (share == 1) + f * (share > 0 & share < 1)
  }
  out <- y[i] + share * (y[i + 1L] - y[i])
  out[which(at < x[1L])] <- yleft
  out[which(at > x[last])] <- yright
  list(x = xout, y = out)
}
