import { Injectable } from '@nestjs/common';
import { Database } from '../infra/database.js';
import type { NewVoucher, Voucher, VoucherEdit } from './voucher.js';

const COLUMNS = `
  id, title, price_cents AS "priceCents", opening_stock AS "openingStock",
  to_json(starts_at) AS "startsAt", to_json(ends_at) AS "endsAt", pay_within_ms AS "payWithinMs",
  strategy, segments, work_ms AS "workMs", locked, to_json(clock_timestamp()) AS "readAt"`;

@Injectable()
export class VoucherRepository {
  constructor(private readonly database: Database) {}

  /** Deals the stock evenly into the voucher's segments. No route passes `locked`. */
  async create(terms: NewVoucher, { locked = true } = {}): Promise<Voucher> {
    const voucher = await this.database.first<Voucher>(
      `WITH voucher AS (
         INSERT INTO flash_sale.vouchers (title, price_cents, opening_stock, starts_at, ends_at,
                                          pay_within_ms, strategy, segments, work_ms, locked)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
         RETURNING *
       ), stock AS (
         INSERT INTO flash_sale.stock (voucher_id, segment, opening)
         SELECT id, segment, (opening_stock + segment) / segments
         FROM voucher, generate_series(0, segments - 1) AS segment
       )
       SELECT ${COLUMNS} FROM voucher`,
      [
        terms.title,
        terms.priceCents,
        terms.stock,
        terms.startsAt,
        terms.endsAt,
        terms.payWithinMs,
        terms.strategy,
        terms.segments,
        terms.workMs,
        locked,
      ],
    );
    return voucher!;
  }

  find(id: number): Promise<Voucher | undefined> {
    return this.database.first(`SELECT ${COLUMNS} FROM flash_sale.vouchers WHERE id = $1`, [id]);
  }

  newest(): Promise<Voucher[]> {
    return this.database.all(
      `SELECT ${COLUMNS} FROM flash_sale.vouchers ORDER BY id DESC LIMIT 100`,
    );
  }

  update(id: number, { title, priceCents }: VoucherEdit): Promise<Voucher | undefined> {
    return this.database.first(
      `UPDATE flash_sale.vouchers
       SET title = coalesce($2, title), price_cents = coalesce($3, price_cents)
       WHERE id = $1
       RETURNING ${COLUMNS}`,
      [id, title, priceCents],
    );
  }
}
