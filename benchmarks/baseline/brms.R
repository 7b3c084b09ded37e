# Fit one brms model to many datasets, compiling it once. Usage: Rscript brms.R IN.json OUT.json
suppressPackageStartupMessages(library(brms))
paths <- commandArgs(trailingOnly = TRUE)
job <- jsonlite::fromJSON(paths[1], simplifyDataFrame = FALSE)
family <- get(job$family)(link = job$link)
# brms's Debian build finds Boost among the system's headers, not in the BH package.
if (!nzchar(system.file("include", package = "BH"))) rstan::rstan_options(boost_lib = "/usr/include")

as_frame <- function(fit) data.frame(y = fit$y, fit$x)
formula_of <- function(frame) reformulate(names(frame)[-1], "y")
first <- as_frame(job$fits[[1]])
flat <- get_prior(formula_of(first), first, family)
flat <- flat[flat$coef == "", ]
flat$prior <- ""
compiled <- brm(formula_of(first), first, family, prior = flat, chains = 0, silent = 2)

results <- lapply(job$fits, function(fit) {
  frame <- as_frame(fit)
  started <- proc.time()
  result <- suppressWarnings(suppressMessages(update(
    compiled, formula. = formula_of(frame), newdata = frame, recompile = FALSE,
    chains = 2, cores = 1, warmup = 500, iter = 2500, seed = 1, refresh = 0, silent = 2
  )))
  effect <- as.vector(as.array(result, variable = "b_X1"))
  spent <- proc.time() - started
  list(cpu = spent[[1]] + spent[[2]], effect = effect,
       divergences = rstan::get_num_divergent(result$fit))
})
jsonlite::write_json(results, paths[2], auto_unbox = TRUE, digits = 10)
