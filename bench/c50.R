# Rscript c50.R TABLE.csv MODE: R's C50 on a table that bench/references.py wrote.
# Prints the model's size and seconds on all rows, then each fold's number of right rows.
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
X <- table[startsWith(names(table), "x")]
fit <- function(rows) {
  C50::C5.0(X[rows, , drop = FALSE], table$y[rows],
    rules = arguments[2] == "rules", trials = if (arguments[2] == "boosted") 10 else 1
  )
}
invisible(loadNamespace("C50"))
seconds <- system.time(model <- fit(TRUE))[["elapsed"]]
cat(mean(model$size, na.rm = TRUE), seconds, "\n")
for (folds in table[startsWith(names(table), "fold")]) {
  for (fold in setdiff(folds, -1)) {
    held <- folds == fold
    cat(sum(predict(fit(!held), X[held, , drop = FALSE]) == table$y[held]), "\n")
  }
}
