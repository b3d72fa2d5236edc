// The paper's formulation, with every patient's traits sampled, under brjax's default priors.
data {
  int<lower=1> N, T, C, B;
  matrix[N, T] X;
  array[C] vector[N] y;
  array[B, N] int<lower=0, upper=1> event;
  vector[B] pooled;
  // Continuous criteria come first.
  array[C + B] int<lower=1, upper=2> trait;
  vector[C + B] direction;
}
parameters {
  vector[C + B] averaged_intercept;
  array[C + B] vector[T] averaged_slopes;
  vector[C + B] free_loading;
  vector<lower=0>[C] total_sd;
  real<lower=0, upper=1> half_rho;
  array[2] vector[N] z;
}
transformed parameters {
  real rho = 2 * half_rho - 1;
  vector[C + B] l = log1p_exp(free_loading);
  vector[C] residual_sd = total_sd ./ sqrt(1 + square(l[1:C]));
  vector[C + B] inflation = append_row(rep_vector(1, C), sqrt(1 + 0.346 * square(l[C + 1:])));
  vector[C + B] intercept = averaged_intercept .* inflation;
  vector[C + B] loading = direction .* l .* append_row(residual_sd, rep_vector(1, B));
  array[C + B] vector[T] slopes;
  for (j in 1:C + B) slopes[j] = averaged_slopes[j] * inflation[j];
}
model {
  array[2] vector[N] theta = {z[1], rho * z[1] + sqrt(1 - square(rho)) * z[2]};
  for (t in 1:2) z[t] ~ std_normal();
  half_rho ~ beta(2, 2);
  target += std_normal_lpdf(l) + sum(log_inv_logit(free_loading));
  total_sd ~ lognormal(0, 1);
  averaged_intercept ~ normal(append_row(rep_vector(0, C), pooled), 2.5);
  for (j in 1:C) {
    averaged_slopes[j] ~ std_normal();
    y[j] ~ normal_id_glm(X, intercept[j] + loading[j] * theta[trait[j]], slopes[j], residual_sd[j]);
  }
  for (j in C + 1:C + B) {
    averaged_slopes[j] ~ normal(0, 2.5);
    event[j - C] ~ bernoulli_logit_glm(X, intercept[j] + loading[j] * theta[trait[j]], slopes[j]);
  }
}
