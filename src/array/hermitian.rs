//! Hermitian matrices and their Cholesky factors, with one matrix in each SIMD lane.

use super::simd::{ComplexLanes, EPSILON, Lanes, dot, prevent_loop_vectorization, squared_norm};

#[derive(Clone)]
pub struct Hermitian {
    pub size: usize,
    /// The lower triangle, in row-major order.
    pub entries: Vec<ComplexLanes>,
}

/// The lower factor `L` of `L·Lᴴ`, with the reciprocals of its diagonal on the diagonal.
#[derive(Clone)]
pub struct Cholesky(Hermitian);

/// Returns the index in a packed lower triangle at which `row` starts.
#[inline(always)]
pub fn row_offset(row: usize) -> usize {
    row * (row + 1) / 2
}

impl Hermitian {
    pub fn zeros(size: usize) -> Self {
        Self { size, entries: vec![ComplexLanes::ZERO; row_offset(size)] }
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> ComplexLanes {
        if column <= row {
            self.entries[row_offset(row) + column]
        } else {
            self.entries[row_offset(column) + row].conj()
        }
    }

    #[inline(always)]
    pub fn trace(&self) -> Lanes {
        let mut sum = Lanes::ZERO;
        for index in 0..self.size {
            sum += self.get(index, index).re;
        }
        sum
    }

    #[inline(always)]
    pub fn scale(&mut self, factor: Lanes) {
        for entry in &mut self.entries {
            *entry = *entry * factor;
            prevent_loop_vectorization();
        }
    }

    #[inline(always)]
    pub fn add_scaled(&mut self, other: &Self, factor: Lanes) {
        for (entry, other) in self.entries.iter_mut().zip(&other.entries) {
            *entry += *other * factor;
            prevent_loop_vectorization();
        }
    }

    #[inline(always)]
    pub fn add_to_diagonal(&mut self, value: f32) {
        for row in 0..self.size {
            self.entries[row_offset(row) + row].re += value.into();
        }
    }

    /// Adds `weight · vector · vectorᴴ`.
    #[inline(always)]
    pub fn add_outer_product(&mut self, vector: &[ComplexLanes], weight: Lanes) {
        for row in 0..self.size {
            let weighted = vector[row] * weight;
            for (entry, value) in self.entries[row_offset(row)..=row_offset(row) + row].iter_mut().zip(vector) {
                *entry += weighted.mul_conj(*value);
                prevent_loop_vectorization();
            }
        }
    }

    /// Factors the matrix after raising its diagonal by the fraction `loading`, which keeps it well conditioned.
    #[inline(always)]
    pub fn into_cholesky(mut self, loading: f32) -> Cholesky {
        let min_load = self.trace() * (1e-3 * loading / self.size as f32) + EPSILON;
        for row in 0..self.size {
            let (previous_rows, current) = self.entries.split_at_mut(row_offset(row));
            for column in 0..row {
                let previous_row = &previous_rows[row_offset(column)..];
                current[column] = (current[column] - dot(&current[..column], previous_row)) * previous_row[column].re;
            }
            let load = current[row].re * loading + min_load;
            let pivot = (current[row].re - squared_norm(&current[..row]) + load).max(load);
            current[row] = ComplexLanes::from_real(pivot.sqrt().recip());
        }
        Cholesky(self)
    }
}

impl Cholesky {
    /// Multiplies `vector` by `L⁻¹`, which makes a signal with the factored covariance spatially white.
    #[inline(always)]
    pub fn whiten(&self, vector: &mut [ComplexLanes]) {
        for row in 0..self.0.size {
            let entries = &self.0.entries[row_offset(row)..];
            let mut residual = vector[row];
            for (entry, solution) in entries[..row].iter().zip(&*vector) {
                residual = residual - *entry * *solution;
            }
            vector[row] = residual * entries[row].re;
        }
    }

    /// Multiplies `vector` by the inverse of the factored matrix.
    #[inline(always)]
    pub fn solve(&self, vector: &mut [ComplexLanes]) {
        self.whiten(vector);
        for row in (0..self.0.size).rev() {
            let entries = &self.0.entries[row_offset(row)..];
            let solution = vector[row] * entries[row].re;
            vector[row] = solution;
            for (value, entry) in vector[..row].iter_mut().zip(entries) {
                *value = *value - solution.mul_conj(*entry);
                prevent_loop_vectorization();
            }
        }
    }

    /// Returns the inverse of the factored matrix, scaled to a determinant of 1, with its off-diagonal entries then
    /// doubled. Its entrywise product with the lower triangle of `x·xᴴ` sums to the quadratic form of `x`.
    #[inline(always)]
    pub fn to_quadratic_form(&self) -> Hermitian {
        let size = self.0.size;
        let mut diagonal_product = Lanes::ONE;
        for index in 0..size {
            diagonal_product = diagonal_product * self.0.get(index, index).re;
        }
        let scale = diagonal_product.map(|product| product.powf(-2.0 / size as f32));
        let mut form = Hermitian::zeros(size);
        let mut column = vec![ComplexLanes::ZERO; size];
        for index in 0..size {
            column.fill(ComplexLanes::ZERO);
            column[index] = ComplexLanes::from_real(scale);
            self.solve(&mut column);
            for (row, value) in column.iter().enumerate().skip(index) {
                form.entries[row_offset(row) + index] = *value * if row == index { 1.0 } else { 2.0 };
            }
        }
        form
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn solve_inverts_matrix_multiplication() {
        let mut rng = fastrand::Rng::with_seed(8);
        let mut random_lanes = || Lanes(std::array::from_fn(|_| rng.f32() - 0.5));
        let mut random_vector =
            |size| (0..size).map(|_| ComplexLanes { re: random_lanes(), im: random_lanes() }).collect::<Vec<_>>();
        for size in [1, 2, 8, 40] {
            let mut matrix = Hermitian::zeros(size);
            for _ in 0..4 * size {
                matrix.add_outer_product(&random_vector(size), Lanes::ONE);
            }
            let expected = random_vector(size);
            let product = |row| {
                (0..size).fold(ComplexLanes::ZERO, |sum, column| sum + matrix.get(row, column) * expected[column])
            };
            let mut solved: Vec<ComplexLanes> = (0..size).map(product).collect();
            matrix.into_cholesky(1e-7).solve(&mut solved);
            assert!(solved.iter().zip(&expected).all(|(a, b)| (*a - *b).norm_sqr().sum() < 1e-7), "{size}");
        }
    }
}
