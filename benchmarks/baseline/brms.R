# Fit one brms model to many datasets, compiling it once. Usage: Rscript brms.R IN.json OUT.json
suppressPackageStartupMessages(library(brms))
paths <- commandArgs(trailingOnly = TRUE)
job <- jsonlite::fromJSON(paths[1], simplifyDataFrame = FALSE)
family <- brmsfamily(job$family, link = job$link)
# brms's Debian build finds Boost among the system's headers, not in the BH package.
if (!nzchar(system.file("include", package = "BH"))) rstan::rstan_options(boost_lib = "/usr/include")

as_frame <- function(fit) data.frame(y = fit$y, fit$x)
first <- as_frame(job$fits[[1]])
left <- if (job$trials > 0) sprintf("y | trials(%d)", job$trials) else "y"
formula <- as.formula(paste(left, "~", paste(names(first)[-1], collapse = " + ")))
compiled <- brm(formula, first, family, prior = prior(normal(0, 2.5)), chains = 0, silent = 2)

results <- lapply(job$fits, function(fit) {
  frame <- as_frame(fit)
  started <- proc.time()
  result <- suppressWarnings(suppressMessages(update(
    compiled, newdata = frame, recompile = FALSE,
    chains = 2, cores = 1, warmup = 500, iter = 2500, seed = 1, refresh = 0, silent = 2
  )))
  effect <- as.vector(as.array(result, variable = "b_X1"))
  spent <- proc.time() - started
  list(cpu = spent[[1]] + spent[[2]], effect = effect,
       divergences = rstan::get_num_divergent(result$fit))
})
jsonlite::write_json(results, paths[2], auto_unbox = TRUE, digits = 10)
