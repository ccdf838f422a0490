# Writes selection.json: limma, base R's rank tests, MASS::qda and e1071 on golub and srbct.
# Run from this folder: Rscript selection.R
suppressMessages({ library(limma); library(MASS); library(e1071); library(jsonlite) })
folder_of <- function(name) if (startsWith(name, "srbct")) ".." else "../../../examples"
matrix_of <- function(name) as.matrix(read.delim(sprintf("%s/%s.tsv.gz", folder_of(name), name), row.names = 1, check.names = FALSE))
labels_of <- function(name) factor(read.delim(sprintf("%s/%s.samples.tsv", folder_of(name), name))$class)
moderated <- function(x, y) {
  fit <- eBayes(lmFit(x, model.matrix(~y)))
  table <- topTable(fit, coef = 2:nlevels(y), number = Inf, sort.by = "none")
  if (anyNA(x) && nlevels(y) > 2) {  # limma's F takes the coefficients' correlation from the design without gaps
    table$F <- apply(x, 1, function(g) anova(lm(g ~ y))[1, "Mean Sq"]) / fit$s2.post
    table$P.Value <- pf(table$F, nlevels(y) - 1, fit$df.total, lower.tail = FALSE)
    table$adj.P.Val <- p.adjust(table$P.Value, "BH")
  }
  table <- table[order(table$P.Value), ]
  ranks <- unique(c(1:10, round(seq(1, nrow(x), length.out = 15))))
  c(list(ranks = ranks, genes = rownames(table)[ranks]),
    as.list(table[ranks, intersect(c("logFC", "t", "F", "P.Value", "adj.P.Val"), names(table))]))
}

golub <- matrix_of("golub"); kind <- labels_of("golub")
train <- matrix_of("srbct-train"); y <- labels_of("srbct-train"); test <- matrix_of("srbct-test")
few <- c(1:3, 28:30)
level <- t(scale(t(golub[1:200, ])))
holed <- function(x) replace(x, (row(x) * col(x)) %% 11 == 1 | (row(x) + col(x)) %% 17 == 0, NA)
out <- list(
  golub_with_gaps_limma = moderated(holed(golub), kind),
  srbct_with_gaps_limma = moderated(holed(train), y),
  golub_limma = moderated(golub, kind),
  golub_3_against_3_limma = moderated(golub[apply(golub[, few], 1, sd) > 0, few], kind[few]),
  golub_200_standardized_limma = moderated(level, kind),
  srbct_limma = moderated(train, y),
  golub_first_30_wilcoxon = unname(suppressWarnings(apply(golub[1:30, ], 1, function(g) wilcox.test(g ~ kind)$p.value))))

genes <- order(apply(train, 1, function(g) oneway.test(g ~ y, var.equal = TRUE)$statistic), decreasing = TRUE)
out$srbct_top4_qda_posterior <- unname(predict(qda(t(train[genes[1:4], ]), y), t(test[genes[1:4], ]))$posterior)
a <- scale(t(golub[1:40, seq(1, 38, 2)]))
b <- scale(t(golub[1:40, seq(2, 38, 2)]), attr(a, "scaled:center"), attr(a, "scaled:scale"))
out$golub_40_genes_odd_samples_svm <- sapply(c("linear", "polynomial", "radial"), simplify = FALSE, function(kernel) {
  fit <- svm(a, kind[seq(1, 38, 2)], kernel = kernel, coef0 = 1, scale = FALSE, tolerance = 1e-9)
  as.vector(attr(predict(fit, b, decision.values = TRUE), "decision.values"))
})

write_json(out, "selection.json", auto_unbox = TRUE, digits = I(10))
