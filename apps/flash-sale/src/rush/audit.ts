import type { Database } from '../infra/database.js';

export interface Audit {
  stock: number;
  stockLeft: number;
  /** Those that are not cancelled. */
  orders: number;
  /** Orders beyond a user's first. */
  duplicateOrders: number;
  /** Orders beyond the opening stock. */
  oversold: number;
  /** Stock left plus orders, less the opening stock. */
  stockDrift: number;
  /** Orders that a client was told of, and that the database does not have. */
  missingOrders: number;
}

/** Reads one snapshot of the database, so it is right in mid-sale too. */
export async function audit(
  database: Database,
  voucherId: number,
  confirmedOrders: readonly string[] = [],
): Promise<Audit | undefined> {
  return database.first<Audit>(
    `SELECT opening_stock AS stock, stock_left AS "stockLeft", orders,
            orders - buyers AS "duplicateOrders",
            greatest(orders - opening_stock, 0) AS oversold,
            stock_left + orders - opening_stock AS "stockDrift",
            missing AS "missingOrders"
     FROM flash_sale.vouchers,
       (SELECT sum(remaining)::int AS stock_left FROM flash_sale.stock WHERE voucher_id = $1) AS s,
       (SELECT count(*)::int AS orders, count(DISTINCT user_id)::int AS buyers
        FROM flash_sale.orders WHERE voucher_id = $1 AND status <> 'cancelled') AS o,
       (SELECT count(*)::int AS missing FROM unnest($2::uuid[]) AS confirmed
        WHERE NOT EXISTS (SELECT FROM flash_sale.orders WHERE id = confirmed)) AS m
     WHERE id = $1`,
    [voucherId, confirmedOrders],
  );
}

/** What is wrong with a finished sale to so many users, in words. Empty if nothing is. */
export function problemsOf(books: Audit, users: number): string[] {
  const unsold = Math.min(books.stockLeft, users - books.orders);
  return [
    books.duplicateOrders > 0 && `${books.duplicateOrders} duplicate orders`,
    books.oversold > 0 && `${books.oversold} vouchers oversold`,
    books.stockDrift !== 0 && `stock and orders are ${books.stockDrift} off the opening stock`,
    books.missingOrders > 0 && `${books.missingOrders} confirmed orders missing`,
    unsold > 0 && `${unsold} vouchers left while users went without`,
  ].filter((problem) => problem !== false);
}
