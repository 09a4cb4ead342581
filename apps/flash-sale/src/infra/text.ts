import { z } from 'zod';

/** One line of a user's text, without the characters that PostgreSQL refuses or replaces. */
export function line(maxLength: number): z.ZodString {
  return z
    .string()
    .trim()
    .min(1)
    .max(maxLength)
    .refine((text) => !/[\p{Cc}\p{Cs}]/u.test(text), 'Control characters are not allowed');
}
