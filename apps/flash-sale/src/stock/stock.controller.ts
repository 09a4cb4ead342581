import { Controller, Get, Param } from '@nestjs/common';
import { ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { z } from 'zod';
import { ApiRefusals } from '../infra/refusal.js';
import { VoucherId } from '../vouchers/voucher.js';
import { VouchersService } from '../vouchers/vouchers.service.js';
import { StockService } from './stock.service.js';

const Stock = z.object({ remaining: z.int(), segments: z.int().array() });

@Controller('vouchers/:id/stock')
export class StockController {
  constructor(
    private readonly vouchers: VouchersService,
    private readonly stock: StockService,
  ) {}

  @Get()
  @ApiOperation({ summary: 'Read the stock that is left, in all and for each segment' })
  @ApiOkResponse({ standardSchema: Stock })
  @ApiRefusals('NO_SUCH_VOUCHER')
  async get(@Param('id', { schema: VoucherId }) id: number): Promise<z.output<typeof Stock>> {
    const segments = await this.stock.remaining(await this.vouchers.get(id));
    return { remaining: segments.reduce((sum, left) => sum + left), segments };
  }
}
